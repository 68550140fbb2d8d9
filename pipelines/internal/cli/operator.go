package cli

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
)

// operatorName names the person who runs this command, as user@host, for the record of a change.
func operatorName() string {
	name := fmt.Sprint("uid ", os.Getuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname() // the user's name alone will do
	return cmp.Or(os.Getenv("SUDO_USER"), name) + "@" + host
}
