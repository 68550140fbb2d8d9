package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Webhook is an HTTP endpoint that is told of events.
type Webhook struct {
	URL    Secret   `koanf:"url" doc:"The address to post to. Only its host is ever shown."`
	Format string   `koanf:"format" doc:"json, slack or alertmanager. By default it is slack for hooks.slack.com, alertmanager for a path that ends in /api/v2/alerts, and otherwise json."`
	Token  Secret   `koanf:"token" doc:"Sent as Authorization: Bearer."`
	Events []string `koanf:"events" doc:"What it is told of: attacks, alerts and actions. Actions are the lines of the mitigation log. By default, attacks and alerts."`
}

// Alert is a console query, and the level at which it fires.
type Alert struct {
	Name    string        `koanf:"name" doc:"Its name in notifications."`
	Filter  string        `koanf:"filter" doc:"Selects flows, in the filter language."`
	By      []string      `koanf:"by" doc:"Columns to group by. Each group fires by itself."`
	Unit    string        `koanf:"unit" doc:"As in the console: bits, which is the default, frame_bits, wire_bits, packets, flows, in_percent or out_percent."`
	Count   string        `koanf:"count" doc:"As in the console: auto, which is the default, entering, leaving, in, out or all."`
	Window  time.Duration `koanf:"window" doc:"The time that the rate is averaged over. By default 5m."`
	Compare string        `koanf:"compare" doc:"previous, day or week. The levels are then percentages of the rate in that earlier window."`
	Above   Level         `koanf:"above" doc:"It fires above this rate or percentage, such as 8G or 90%."`
	Below   Level         `koanf:"below" doc:"It fires below this rate or percentage."`
	MinRate Rate          `koanf:"min_rate" doc:"With compare, a group is ignored while both of its rates are below this."`
}

// Level is a rate such as 8G, or a percentage such as 90%. The zero Level is none.
type Level struct {
	Value        float64
	Set, Percent bool
}

// UnmarshalText reads a level.
func (l *Level) UnmarshalText(text []byte) (err error) {
	if *l = (Level{}); len(text) == 0 {
		return nil
	}
	number, percent := strings.CutSuffix(string(text), "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil && !percent {
		var rate Rate
		err = rate.UnmarshalText(text)
		value = float64(rate)
	}
	if err != nil || !(value >= 0 && value < 1e18) {
		return fmt.Errorf("%q is not a rate or a percentage, such as 8G or 90%%", text)
	}
	*l = Level{value, true, percent}
	return nil
}

// MarshalText writes the level so that it reads back unchanged.
func (l Level) MarshalText() ([]byte, error) {
	if !l.Set {
		return nil, nil
	}
	text := strconv.AppendFloat(nil, l.Value, 'f', -1, 64)
	if l.Percent {
		text = append(text, '%')
	}
	return text, nil
}

func (d *Detect) validateNotifications() error {
	var names []string
	return errors.Join(
		each("detect.webhooks", d.Webhooks, (*Webhook).validate),
		require(len(d.Command) == 0 || d.Command[0] != "", "detect.command", "must start with a program"),
		unless(d.ConsoleURL == "", webURL("detect.console_url", d.ConsoleURL)),
		each("detect.alerts", d.Alerts, func(a *Alert, key string) error {
			twice := slices.Contains(names, a.Name)
			names = append(names, a.Name)
			return errors.Join(require(!twice, key+".name", "%q is used twice", a.Name), a.validate(key))
		}),
	)
}

func (w *Webhook) validate(key string) error {
	return errors.Join(
		unless(w.URL == hidden, webURL(key+".url", string(w.URL))), // placeholders reports a hidden one
		require(httpguts.ValidHeaderFieldValue(string(w.Token)), key+".token", "must be one line of text"),
		optionalOneOf(key+".format", &w.Format, "json", "slack", "alertmanager"),
		someOf(key+".events", w.Events, "attacks", "alerts", "actions"),
	)
}

func (a *Alert) validate(key string) error {
	ofSpeed := strings.HasSuffix(strings.ToLower(a.Unit), "_percent")
	level := func(name string, l Level) error {
		return errors.Join(
			require(!l.Percent || ofSpeed || a.Compare != "", key+name, "a percentage needs compare, or the unit in_percent or out_percent"),
			require(!l.Set || l.Percent || a.Compare == "", key+name, "with compare it is a percentage of the earlier rate, such as 50%%"))
	}
	return errors.Join(
		require(a.Name != "", key+".name", "give the alert a name"),
		require(a.Window == 0 || a.Window >= 10*time.Second && a.Window <= day, key+".window", "%v must be from 10s to 24h", a.Window),
		optionalOneOf(key+".compare", &a.Compare, "previous", "day", "week"),
		require(a.Above.Set || a.Below.Set, key, "give above or below"),
		require(!a.Below.Set || a.Below.Value > 0, key+".below", "nothing is below 0; for no traffic at all, write 1"),
		require(!a.Above.Set || !a.Below.Set || a.Below.Value < a.Above.Value, key+".below", "must be less than above, or it would always fire"),
		require(a.MinRate == 0 || a.Compare != "", key+".min_rate", "needs compare"),
		level(".above", a.Above), level(".below", a.Below),
	)
}
