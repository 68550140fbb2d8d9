// Weir is a network flow pipeline. Run `weir --help` for its commands.
package main

import (
	"os"

	"github.com/weirflow/weir/pipelines"
)

func main() {
	os.Exit(pipelines.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
