package isp

import (
	"io"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// Env loads the settings for a part of Weir that runs inside a benchmark. It discards the log.
func Env(source config.Source) (*stage.Env, error) {
	loaded, err := source.Load()
	if err != nil {
		return nil, err
	}
	return stage.NewEnv("bench", config.NewLive(source, loaded), io.Discard), nil
}
