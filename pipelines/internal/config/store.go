package config

import "github.com/weirflow/weir/schemas"

// IsStoreName reports whether a store of this name can be kept in Kafka.
func IsStoreName(name string) bool {
	return name != "" && relayedNamePattern.MatchString(schemas.TopicClonePrefix+name)
}
