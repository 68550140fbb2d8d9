package output

import (
	"bytes"
	"fmt"
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

// NewProgress returns a bar that redraws often on a terminal, and adds a line to a
// log every few seconds. A total of -1 is unknown.
func NewProgress(w io.Writer, total int64, what string, options ...progressbar.Option) *progressbar.ProgressBar {
	every := 5 * time.Second
	if IsTerminal(w) {
		every = 100 * time.Millisecond
	} else {
		w = lineWriter{w}
	}
	return progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(what), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(every), progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionOnCompletion(func() { fmt.Fprintln(w) }))...)
}

// lineWriter writes each drawing of a bar as a line, without the carriage returns and blanks that erase the last.
type lineWriter struct{ out io.Writer }

func (w lineWriter) Write(drawing []byte) (_ int, err error) {
	if line := bytes.TrimSpace(drawing); len(line) > 0 {
		_, err = fmt.Fprintf(w.out, "%s\n", line)
	}
	return len(drawing), err
}
