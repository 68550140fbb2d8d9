package respond

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/pipelines/internal/respond/notify"
	"github.com/weirflow/weir/pipelines/internal/retry"
)

const version = 1

// The keys of weir.responses. All but the first are followed by an id.
const (
	modeKey   = "mode"
	ruleKey   = "rule/"
	actionKey = "action/"
	alertKey  = "alert/"
	noticeKey = "notice/"
)

// record is a value in weir.responses or weir.requests.
type record[T any] struct {
	Version int `json:"version"`
	Value   T   `json:"value"`
}

func encode(value any) []byte {
	b, _ := json.Marshal(record[any]{version, value}) // none of our types can fail to marshal
	return b
}

func decode[T any](b []byte) (T, error) {
	var r record[T]
	err := json.Unmarshal(b, &r)
	if r.Version > version {
		err = fmt.Errorf("it has format %d, from a newer release; upgrade this process", r.Version)
	}
	return r.Value, err
}

// decodeAll reads the values whose keys start with a prefix.
func decodeAll[T any](values statelog.Values, prefix string) (list []T, err error) {
	for key, b := range values {
		if !strings.HasPrefix(key, prefix) {
			continue
		}
		value, err := decode[T](b)
		if err != nil {
			return nil, fmt.Errorf("reading %s in weir.responses: %w", key, err)
		}
		list = append(list, value)
	}
	return list, nil
}

// store writes weir.responses for the active detector. It retries while Kafka
// fails, so its methods fail only once their context has ended.
type store struct {
	log     *slog.Logger
	confirm func(context.Context) error

	mu    sync.Mutex
	table *statelog.Table
}

func (s *store) Confirm(ctx context.Context) error {
	return retry.Logging(s.log, "confirm that this is the active detector").Do(ctx, func() error { return s.confirm(ctx) })
}

func (s *store) write(ctx context.Context, changes map[string][]byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return retry.Logging(s.log, "write to "+s.table.Name).Do(ctx, func() error { return s.table.Save(ctx, changes) })
}

// save writes changes, unless another detector has taken over.
func (s *store) save(ctx context.Context, changes map[string][]byte) error {
	if len(changes) == 0 {
		return nil
	}
	if err := s.Confirm(ctx); err != nil {
		return err
	}
	return s.write(ctx, changes)
}

func (s *store) SaveNotices(ctx context.Context, notices map[string]*notify.Notice) error {
	changes := map[string][]byte{}
	for id, n := range notices {
		if changes[noticeKey+id] = nil; n != nil {
			changes[noticeKey+id] = encode(n)
		}
	}
	return s.write(ctx, changes)
}
