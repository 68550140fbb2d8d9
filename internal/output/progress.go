package output

import (
	"fmt"
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

// NewProgress returns a bar that redraws often on a terminal, and seldom into a
// log. A total of -1 is unknown.
func NewProgress(w io.Writer, total int64, what string, options ...progressbar.Option) *progressbar.ProgressBar {
	every := 5 * time.Second
	if IsTerminal(w) {
		every = 100 * time.Millisecond
	}
	return progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(what), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(every), progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionOnCompletion(func() { fmt.Fprintln(w) }))...)
}
