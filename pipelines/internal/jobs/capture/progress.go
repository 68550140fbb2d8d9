package capture

import "io"

// Unit is what a step of an import counts.
type Unit string

// The units.
const (
	Bytes   Unit = "bytes"
	Records Unit = "records" // stored flows, and datagrams of captures
)

// Bar shows how far a step has come.
type Bar interface {
	Add64(int64) error
	Finish() error
}

// progress shows a bar for each step that is long enough to need one.
type progress struct {
	newBar func(step string, unit Unit, total int64) Bar // may be nil

	step           string
	unit           Unit
	total, unshown int64
	bar            Bar
}

var shownAtOnce = map[Unit]int64{Bytes: 1 << 20, Records: 2048}

func (p *progress) begin(step string, unit Unit, total int64) {
	p.step, p.unit, p.total, p.unshown = step, unit, total, -shownAtOnce[unit]
}

func (p *progress) add(n int64) {
	if p.unshown += n; p.unshown < 0 || p.newBar == nil || p.step == "" {
		return
	}
	if p.bar == nil {
		p.bar = p.newBar(p.step, p.unit, p.total)
	}
	_ = p.bar.Add64(p.unshown + shownAtOnce[p.unit]) // a bar that cannot be drawn stops no import
	p.unshown = -shownAtOnce[p.unit]
}

func (p *progress) end() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
	p.step, p.bar = "", nil
}

// reader counts what is read during a step that counts bytes.
func (p *progress) reader(r io.Reader) io.Reader { return countingReader{r, p} }

type countingReader struct {
	io.Reader
	progress *progress
}

func (r countingReader) Read(b []byte) (int, error) {
	n, err := r.Reader.Read(b)
	if r.progress.unit == Bytes {
		r.progress.add(int64(n))
	}
	return n, err
}
