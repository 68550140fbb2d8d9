package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/weirflow/weir/overlay"
)

const (
	readSize = 240 << 10 // fits one of the overlay's batches
	maxLine  = overlay.MaxPayload - readSize
)

// publishLines sends each line of in to the subscribers of a topic, and returns when
// all have acknowledged every line. It first waits for count of them.
//
// An event of the channel is one or more whole lines.
func publishLines(ctx context.Context, node *overlay.Node, topic string, in io.Reader, count int, timeout time.Duration) error {
	producer, err := node.Produce(topic)
	if err != nil {
		return err
	}
	defer producer.Close()
	wait, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := producer.AwaitConsumers(wait, count); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("nothing was sent: only %d subscribers of %q joined within %v; start `weir overlay sub` first",
			len(producer.Consumers()), topic, timeout)
	} else if err != nil {
		return err
	}
	// A read cannot be interrupted, so the sender is left behind if ctx ends. The process is ending then.
	sent := make(chan error, 1)
	go func() { sent <- sendLines(ctx, producer, in, count) }()
	select {
	case err := <-sent:
		return errors.Join(err, producer.Flush(ctx))
	case <-ctx.Done():
		return ctx.Err()
	}
}

// sendLines stops if fewer than count subscribers are left, since Send would drop the rest unseen.
func sendLines(ctx context.Context, producer *overlay.Producer, in io.Reader, count int) error {
	scanner := bufio.NewScanner(in)
	scanner.Buffer(make([]byte, readSize), maxLine)
	scanner.Split(wholeLines)
	for scanner.Scan() {
		if left := len(producer.Consumers()); left < count {
			return fmt.Errorf("the rest of the input was not sent: %d of %d subscribers are left", left, count)
		}
		if err := producer.Send(ctx, scanner.Bytes()); err != nil {
			return err
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("a line is longer than %d bytes; those before it were sent", maxLine)
	}
	return scanner.Err()
}

// wholeLines takes all the complete lines that have been read.
func wholeLines(data []byte, atEOF bool) (advance int, token []byte, err error) {
	if advance = bytes.LastIndexByte(data, '\n') + 1; atEOF {
		advance = len(data)
	}
	if advance == 0 {
		return 0, nil, nil
	}
	return advance, data[:advance], nil
}

// subscribeLines calls show with the lines of every channel under a prefix, until
// ctx ends or show fails. It acknowledges a line after show has returned.
func subscribeLines(ctx context.Context, node *overlay.Node, prefix string, show func(lines []byte) error) error {
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var showing sync.Mutex
	err := node.Consume(running, prefix, func(ctx context.Context, stream *overlay.Stream) {
		for {
			events, err := stream.Receive(ctx)
			if errors.Is(err, overlay.ErrRefused) {
				fail(fmt.Errorf("%s does not send %s to this site; see relay.export_to there", stream.Producer, stream.Channel))
			}
			if err != nil {
				return // the publisher has gone, and it knows what was not acknowledged
			}
			showing.Lock()
			for _, lines := range events {
				if !bytes.HasSuffix(lines, []byte("\n")) {
					lines = append(lines, '\n')
				}
				if err == nil {
					err = show(lines)
				}
			}
			showing.Unlock()
			if err != nil {
				fail(err)
				return
			}
		}
	})
	switch {
	case ctx.Err() != nil:
		return nil
	case running.Err() != nil:
		return context.Cause(running)
	}
	return err
}
