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

	bar     Bar // nil between steps
	unit    Unit
	unshown int64
	shown   bool
}

var shownAtOnce = map[Unit]int64{Bytes: 1 << 20, Records: 2048}

func (p *progress) begin(step string, unit Unit, total int64) {
	if p.unit, p.unshown, p.shown = unit, 0, false; p.newBar != nil && total != 0 {
		p.bar = p.newBar(step, unit, total)
	}
}

func (p *progress) add(n int64) {
	if p.unshown += n; p.bar != nil && p.unshown >= shownAtOnce[p.unit] {
		_ = p.bar.Add64(p.unshown) // a bar that cannot be drawn stops no import
		p.unshown, p.shown = 0, true
	}
}

func (p *progress) end() {
	if p.shown {
		_ = p.bar.Finish()
	}
	p.bar, p.shown = nil, false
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
