// Package pipelines wires Weir's parts to Kafka, ClickHouse and the config,
// as the commands of the weir binary.
package pipelines

import (
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/weirflow/weir/pipelines/internal/cli"
)

// Main runs the weir command with args and returns its exit status: 0, 1 for a
// failure, or 2 for wrong use. SIGINT or SIGTERM stops it cleanly, and a second
// signal ends the process.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	return cli.Run(ctx, args, stdin, stdout, stderr)
}
