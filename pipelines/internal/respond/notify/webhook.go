package notify

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/weirflow/weir/pipelines/internal/config"
)

const (
	postTimeout = 15 * time.Second
	// alertLease is how long Alertmanager keeps an alert firing without hearing of it again.
	alertLease = time.Hour
)

// A redirect would turn the POST into a GET, or take the token elsewhere.
var client = &http.Client{Timeout: postTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// Webhook returns the destination for an entry of detect.webhooks.
func Webhook(index int, w config.Webhook) *Destination {
	u, _ := url.Parse(string(w.URL)) // the config has checked it
	const alertsPath = "/api/v2/alerts"
	format := w.Format
	switch {
	case format == "" && u.Hostname() == "hooks.slack.com":
		format = "slack"
	case format == "" && strings.HasSuffix(u.Path, alertsPath):
		format = "alertmanager"
	case format == "alertmanager" && strings.Trim(u.Path, "/") == "":
		u.Path = alertsPath
	}
	format = cmp.Or(format, "json")
	d := &Destination{
		Name: fmt.Sprintf("detect.webhooks[%d] (%s)", index, u.Host), key: fmt.Sprintf("%.6x", sha256.Sum256([]byte(format+" "+u.String()))),
		classes: w.Events,
	}
	if len(d.classes) == 0 {
		d.classes = []string{Attacks, Alerts}
	}
	encode := map[string]func(*Event) []byte{"json": (*Event).plain, "slack": slack, "alertmanager": func(e *Event) []byte { return alertmanager(e) }}[format]
	d.send = func(ctx context.Context, e *Event) error { return post(ctx, u, w.Token, e.ID, encode(e)) }
	if format == "alertmanager" {
		d.refresh = func(ctx context.Context, events ...*Event) error {
			return post(ctx, u, w.Token, "", alertmanager(events...))
		}
	}
	return d
}

// retryableError is an answer that is worth a retry, after the wait that it asked for.
type retryableError struct {
	error
	wait time.Duration
}

// post returns errors that have neither the URL nor the answer's body, which may echo it.
func post(ctx context.Context, u *url.URL, token config.Secret, id string, body []byte) error {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, u.String(), bytes.NewReader(body)) // the URL has been parsed
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "weir")
	if id != "" {
		request.Header.Set("Idempotency-Key", id)
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+string(token))
	}
	response, err := client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // so that the connection can be used again
	code := response.StatusCode
	err = fmt.Errorf("it answered %d %s", code, http.StatusText(code))
	switch {
	case code/100 == 2:
		return nil
	case code/100 != 5 && code != http.StatusRequestTimeout && code != http.StatusTooManyRequests:
		return permanentError{err}
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	return retryableError{err, time.Duration(min(seconds, 300)) * time.Second}
}

// slackText keeps a name from a router from becoming a link or a mention.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func slack(e *Event) []byte {
	b, _ := json.Marshal(map[string]any{"text": slackText.Replace(strings.TrimSpace(e.Text + "\n" + e.Link)), "mrkdwn": false})
	return b
}

func alertmanager(events ...*Event) []byte {
	type alert struct {
		Labels       map[string]string `json:"labels"`
		Annotations  map[string]string `json:"annotations"`
		StartsAt     time.Time         `json:"startsAt"`
		EndsAt       time.Time         `json:"endsAt"`
		GeneratorURL string            `json:"generatorURL,omitempty"`
	}
	var alerts []alert
	for _, e := range events {
		summary, description, _ := strings.Cut(e.Text, "\n")
		alerts = append(alerts, alert{
			e.Labels, map[string]string{"summary": summary, "description": description, "event": e.Type},
			e.Since, cmp.Or(e.Until, time.Now().UTC().Add(alertLease)), e.Link,
		})
	}
	b, _ := json.Marshal(alerts)
	return b
}
