package chdb

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"github.com/ebitengine/purego"
)

// ChildCommand is the hidden command by which this program runs itself as the engine.
const ChildCommand = "chdb"

const entryPoint = "chdb_query_cmdline"

// RunChild is that command. Its arguments are the library's path, then those of
// `clickhouse local`. No other process may load the library.
func RunChild(args []string) error {
	library, err := purego.Dlopen(args[0], purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return fmt.Errorf("loading chDB: %w", err)
	}
	var (
		setSignalHandlers func(enabled int32)
		run               func(argc int32, argv **byte) uintptr
		resultError       func(result uintptr) string
	)
	purego.RegisterLibFunc(&setSignalHandlers, library, "chdb_set_signal_handlers_enabled")
	purego.RegisterLibFunc(&run, library, entryPoint)
	purego.RegisterLibFunc(&resultError, library, "chdb_result_error")

	entry, _ := purego.Dlsym(library, entryPoint) // registered above, so it exists
	if err = checkDigest(args[0], builds); err == nil {
		err = surviveBadConnections(args[0], entryPoint, *(*unsafe.Pointer)(unsafe.Pointer(&entry)))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "a failed login will stop this build of chDB:", err)
	}

	var pinned runtime.Pinner
	defer pinned.Unpin()
	argv := make([]*byte, len(args)+1)
	for i, arg := range append([]string{"clickhouse"}, args[1:]...) {
		argv[i] = &append([]byte(arg), 0)[0]
		pinned.Pin(argv[i])
	}
	setSignalHandlers(0)
	if result := run(int32(len(args)), &argv[0]); result != 0 {
		if message := resultError(result); message != "" {
			return errors.New(message)
		}
	}
	return nil
}
