package config

import "time"

// RIB sets which routes are kept, and for how long.
type RIB struct {
	CheckpointInterval time.Duration `koanf:"checkpoint_interval" doc:"How often each router's routes are saved to Kafka."`
}

func defaultRIB() RIB { return RIB{CheckpointInterval: time.Hour} }

func (r *RIB) validate() error { return positive("rib.checkpoint_interval", r.CheckpointInterval) }
