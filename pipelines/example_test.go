package pipelines_test

import (
	"fmt"
	"io"
	"os"

	"github.com/weirflow/weir/pipelines"
)

func ExampleMain() {
	run := func(args ...string) int { return pipelines.Main(args, os.Stdin, io.Discard, io.Discard) }
	fmt.Println(run("config", "check", "--set", "site=ams"))
	fmt.Println(run("no-such-command"))
	// Output:
	// 0
	// 2
}
