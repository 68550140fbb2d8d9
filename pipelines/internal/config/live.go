package config

import "sync/atomic"

// Live holds the settings in force, which a reload or the registry can replace.
type Live struct {
	source  Source
	current atomic.Pointer[Config]
}

// NewLive starts from settings that were loaded from source.
func NewLive(source Source, loaded *Config) *Live {
	l := &Live{source: source}
	l.current.Store(loaded)
	return l
}

// Current returns the settings in force. The result never changes.
func (l *Live) Current() *Config { return l.current.Load() }
