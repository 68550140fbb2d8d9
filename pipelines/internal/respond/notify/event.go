// Package notify sends events to webhooks and a command. Each event is stored
// before it is sent, and marked when it has been, so a restart neither repeats nor loses it.
package notify

import (
	"context"
	"encoding/json"
	"time"

	"github.com/weirflow/weir/pipelines/internal/config"
)

// The classes of events.
const (
	Attacks = "attacks"
	Alerts  = "alerts"
	Actions = "actions"
)

// Event is the content of one notification.
type Event struct {
	ID      string    `json:"id"`      // the same whenever it is derived
	Subject string    `json:"subject"` // events of one subject arrive in order
	Class   string    `json:"class"`
	Type    string    `json:"type"` // such as start or end
	Time    time.Time `json:"time"`

	Text   string          `json:"text"` // for people; the first line is a summary
	Link   string          `json:"link,omitempty"`
	Record json.RawMessage `json:"record"` // an object

	// For Alertmanager. A subject keeps the labels and the start of its first event, or it would become another alert.
	Labels map[string]string `json:"labels"`
	Since  time.Time         `json:"since"`
	Until  time.Time         `json:"until,omitzero"` // zero while the subject lasts
}

// plain returns the record, with the event's own fields added.
func (e *Event) plain() []byte {
	fields := map[string]any{}
	var record map[string]json.RawMessage
	_ = json.Unmarshal(e.Record, &record) // we marshalled it
	for name, value := range record {
		fields[name] = value
	}
	fields["event"], fields["event_id"], fields["event_time"], fields["text"] = e.Type, e.ID, e.Time, e.Text
	if e.Link != "" {
		fields["link"] = e.Link
	}
	b, _ := json.Marshal(fields)
	return append(b, '\n')
}

// Destination is a webhook or a command.
type Destination struct {
	Name string // for people; it has no secret

	key     string // names it in the store, whatever its place in the config
	classes []string
	send    func(context.Context, *Event) error
	// atMostOnce marks an event as sent before sending it, for a destination that cannot detect duplicates.
	atMostOnce bool
	// refresh, if set, is called periodically with the latest event of each subject that has not ended.
	refresh func(context.Context, ...*Event) error
}

// Destinations returns the webhooks and the command that the config names.
func Destinations(c *config.Detect) (all []*Destination, _ error) {
	for i, w := range c.Webhooks {
		all = append(all, Webhook(i, w))
	}
	if len(c.Command) == 0 {
		return all, nil
	}
	command, err := Command(c.Command)
	return append(all, command), err
}

// permanentError is a failure that a retry would not fix.
type permanentError struct{ error }
