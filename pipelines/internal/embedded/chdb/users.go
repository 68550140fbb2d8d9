package chdb

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/weirflow/weir/internal/enginesecret"
)

const usersFile = "weir-users.xml"

// startupSQL is all that chDB's own connection runs. It ends when standard input closes.
const startupSQL = "SYSTEM START LISTEN TCP; SELECT count() FROM file('/dev/stdin', LineAsString) FORMAT Null; SYSTEM STOP LISTEN TCP"

// chDB's own connection logs in as default, with no password, from loopback, so that
// user must stay. It may have one session, which that connection holds from before the
// port opens until after it has closed. So every other login as default is refused.
const (
	lockedDefault = `<default><password/><profile>startup</profile><grants><query>GRANT SYSTEM LISTEN, CREATE TEMPORARY TABLE, FILE ON *.*</query></grants></default>`
	openDefault   = `<default><password/><profile>default</profile></default>`

	// An idle engine would read its memory use 20 times a second, and look for work as
	// often. An insert, or the end of a merge, still starts the next at once.
	idleConfig = `
  <memory_worker_period_ms>500</memory_worker_period_ms>
  <background_processing_pool_thread_sleep_seconds_if_nothing_to_do>2</background_processing_pool_thread_sleep_seconds_if_nothing_to_do>
  <background_streaming_processing_pool_thread_sleep_seconds_if_nothing_to_do>10</background_streaming_processing_pool_thread_sleep_seconds_if_nothing_to_do>`

	usersConfig = `<clickhouse>` + idleConfig + `
  <users_config>` + usersFile + `</users_config>
  <users>
    %s
    <%s><password_sha256_hex>%x</password_sha256_hex><profile>default</profile></%[2]s>
  </users>
  <profiles>
    <default/>
    <startup><max_sessions_for_user>1</max_sessions_for_user><interactive_delay>5000000</interactive_delay></startup>
  </profiles>
  <quotas><default/></quotas>%[4]s
</clickhouse>
`
)

// writeConfig writes the users, with more elements, and returns the argument that names the file.
// A server needs no default user.
func writeConfig(o Options, server bool, more string) (argument string, err error) {
	defaultUser := lockedDefault
	if o.Open {
		defaultUser = openDefault
	} else if server {
		defaultUser = ""
	}
	path := filepath.Join(o.Dir, usersFile)
	return "--config-file=" + path, os.WriteFile(path, fmt.Appendf(nil, usersConfig, defaultUser, enginesecret.User, sha256.Sum256([]byte(o.Secret)), more), 0o600)
}
