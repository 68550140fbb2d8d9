package notify

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

const commandTimeout = 30 * time.Second

// Command returns the destination for detect.command, or fails if there is no such program.
func Command(args []string) (*Destination, error) {
	if _, err := exec.LookPath(args[0]); err != nil {
		return nil, fmt.Errorf("detect.command: %w; it is a list of a program and its arguments, and no shell reads it", err)
	}
	return &Destination{Name: "detect.command", key: "command", classes: []string{Attacks, Alerts}, atMostOnce: true,
		send: func(ctx context.Context, e *Event) error {
			ctx, cancel := context.WithTimeout(ctx, commandTimeout)
			defer cancel()
			cmd, stderr := exec.CommandContext(ctx, args[0], args[1:]...), &truncatingWriter{}
			cmd.Stdin, cmd.Stderr, cmd.WaitDelay = bytes.NewReader(e.plain()), stderr, time.Second
			// Weir's own variables may hold its passwords.
			cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "WEIR_") })
			if err := cmd.Run(); ctx.Err() != nil && err != nil {
				return permanentError{fmt.Errorf("it was stopped: %w; it may take %v", ctx.Err(), commandTimeout)}
			} else if err != nil && (cmd.ProcessState == nil || !cmd.ProcessState.Success()) {
				return permanentError{fmt.Errorf("%w; its standard error starts with %q", err, bytes.TrimSpace(stderr.text))}
			}
			return nil
		}}, nil
}

// truncatingWriter keeps the start of what is written to it.
type truncatingWriter struct{ text []byte }

func (h *truncatingWriter) Write(b []byte) (int, error) {
	h.text = append(h.text, b[:min(len(b), 300-len(h.text))]...)
	return len(b), nil
}
