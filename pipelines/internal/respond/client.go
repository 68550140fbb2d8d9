package respond

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/attackview"
	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/pipelines/internal/attacklog"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/pipelines/internal/respond/mitigate"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

const (
	answerTimeout = mitigate.RequestLife + 3*time.Second
	// peersTimeout is how long an answer waits to say which routers have a new rule.
	peersTimeout = 2 * time.Second
)

// Client reads attacks and what was done about them, and asks the active detector
// for changes. It works from Kafka alone, in any process.
type Client struct {
	kafka *kgo.Client

	mu        sync.Mutex
	attacks   *attacklog.Reader
	responses statelog.Reader
	values    statelog.Values
}

// NewClient returns a Client that has read nothing.
func NewClient(cluster kafka.Cluster, client *kgo.Client, log *slog.Logger) *Client {
	topic := statelog.Topic{Kafka: cluster, Client: client, Log: log, Name: schemas.TopicResponses}
	c := &Client{kafka: client, attacks: attacklog.NewReader(topic), values: statelog.Values{}}
	c.responses = statelog.Reader{Topic: topic, Restart: func() { clear(c.values) }, Take: func(r *kgo.Record) {
		if !strings.HasPrefix(string(r.Key), noticeKey) {
			c.values.Take(r)
		}
	}}
	return c
}

// State returns all that is stored now.
func (c *Client) State(ctx context.Context) (*attackview.State, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := errors.Join(c.attacks.CatchUp(ctx), c.responses.CatchUp(ctx)); err != nil {
		return nil, err
	}
	s, err := readState(c.values)
	if err != nil {
		return nil, err
	}
	s.Attacks = c.attacks.List()
	for i := range s.Rules {
		if r := &s.Rules[i]; r.State == mitigation.Active && time.Now().After(r.Expires) { // and no detector has said so yet
			r.State, r.Changed, r.Peers = mitigation.Expired, r.Expires, nil
		}
	}
	return s, nil
}

func readState(values statelog.Values) (*attackview.State, error) {
	s := &attackview.State{}
	var errs [3]error
	s.Mode, _ = decode[string](values[modeKey]) // it is missing until a detector has run
	s.Rules, errs[0] = decodeAll[mitigation.Rule](values, ruleKey)
	s.Actions, errs[1] = decodeAll[mitigation.Action](values, actionKey)
	s.Alerts, errs[2] = decodeAll[attackview.Alert](values, alertKey)
	return s, errors.Join(errs[:]...)
}

// Ask sends a request, and waits for the rules that it changed. A refusal is a *query.InputError.
func (c *Client) Ask(ctx context.Context, q mitigation.Request) (*attackview.Rules, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if s, err := c.State(ctx); err != nil {
		return nil, err
	} else if s.Mode == "" {
		return nil, errors.New("no detector has run yet; start weir detect, or weir up")
	}
	q.ID, q.Time = rand.Text(), time.Now().UTC()
	if err := kafka.Produce(ctx, c.kafka, &kgo.Record{Topic: schemas.TopicRequests, Value: encode(q)}); err != nil {
		return nil, err
	}
	var answer *attackview.Rules
	unsent := func(r mitigation.Rule) bool { return r.State == mitigation.Active && len(r.Peers) == 0 }
	for remaining := peersTimeout; retry.Sleep(ctx, tickInterval); {
		s, err := c.State(ctx)
		if err != nil {
			continue // the request may yet be answered
		}
		if answer, err = s.Outcome(q.ID); err != nil {
			return nil, err
		} else if answer != nil {
			if remaining -= tickInterval; remaining <= 0 || !slices.ContainsFunc(answer.Rules, unsent) {
				break
			}
		}
	}
	if answer == nil {
		later := ""
		if q.Verb == mitigation.Unblock {
			later = "; the next one to start will unblock it"
		}
		return nil, fmt.Errorf("no detector answered within %v%s. Check weir status, and then weir attacks log", answerTimeout, later)
	}
	return answer, nil
}
