package console

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/schemas"
)

func TestMain(m *testing.M) { clickhousetest.Main(m) }

// start is a whole hour, well within every table's retention.
var start = time.Now().UTC().Truncate(time.Hour).Add(-8 * time.Hour)

func at(offset time.Duration) string { return start.Add(offset).Format(time.RFC3339) }

type fixture struct {
	*testing.T
	store   *clickhouse.Store
	console http.Handler
}

func newFixture(t *testing.T, flows []schemas.Flow, sets ...string) *fixture {
	env := clickhousetest.Env(t, sets...)
	f := &fixture{T: t, store: clickhousetest.OpenEnv(t, env)}
	f.console = New(env, f.store)
	batch := f.store.NewBatch()
	batch.Append(flows)
	if err := f.store.Insert(t.Context(), batch, clickhouse.Range{To: 1}); err != nil {
		t.Fatal(err)
	}
	return f
}

// flow enters at a customer's port, and leaves over transit.
func flow(offset time.Duration, bytes uint64, change func(*schemas.Flow)) schemas.Flow {
	f := schemas.Flow{
		Time: schemas.At(start.Add(offset)), Site: "ams", Exporter: netip.MustParseAddr("192.0.2.1"),
		Bytes: bytes, Packets: 1, SamplingRate: 1, Proto: 6,
		SrcAddr: netip.MustParseAddr("10.0.0.1"), DstAddr: netip.MustParseAddr("203.0.113.1"),
		InIf: 1, InInterface: &schemas.Interface{Name: "et-1", Speed: 1, Boundary: "external", Connectivity: "customer"},
		OutIf: 2, OutInterface: &schemas.Interface{Name: "et-2", Speed: 10, Boundary: "external", Connectivity: "transit"},
	}
	if change != nil {
		change(&f)
	}
	return f
}

// heardForTwoHours is a trickle with no route, so that a few flows can stand for whole hours.
func heardForTwoHours() (flows []schemas.Flow) {
	for minute := range time.Duration(120) {
		flows = append(flows, flow(minute*time.Minute, 1, nil))
	}
	return flows
}

// request takes parameters as name, value, name, value.
func (f *fixture) request(endpoint string, parameters ...string) *httptest.ResponseRecorder {
	values := url.Values{}
	for i := 0; i < len(parameters); i += 2 {
		values.Set(parameters[i], parameters[i+1])
	}
	w := httptest.NewRecorder()
	f.console.ServeHTTP(w, httptest.NewRequestWithContext(f.Context(), http.MethodGet, "http://localhost/api/v1/"+endpoint+"?"+values.Encode(), nil))
	return w
}

// ask returns an endpoint's answer, and checks it against the OpenAPI document.
func ask[T any](f *fixture, endpoint string, parameters ...string) (answer T) {
	f.Helper()
	w := f.request(endpoint, parameters...)
	if err := json.Unmarshal(w.Body.Bytes(), &answer); w.Code != http.StatusOK || err != nil {
		f.Fatalf("%s %q: %d %s %v", endpoint, parameters, w.Code, w.Body, err)
	}
	var body any
	_ = json.Unmarshal(w.Body.Bytes(), &body) // it was parsed above
	if err := f.document().Paths["/"+endpoint].Get.Responses["200"].Content["application/json"].Schema.check(body); err != nil {
		f.Errorf("%s differs from openapi.json: %v", endpoint, err)
	}
	return answer
}

type document struct {
	Paths map[string]struct {
		Get struct {
			Parameters []struct {
				Name   string
				Schema struct{ Enum []string }
			}
			Responses map[string]struct {
				Content map[string]struct{ Schema *schema }
			}
		}
	}
}

func (f *fixture) document() (d document) {
	if err := json.Unmarshal(f.request("openapi.json").Body.Bytes(), &d); err != nil {
		f.Fatal(err)
	}
	return d
}

type schema struct {
	Type       any // a name, or several
	Properties map[string]*schema
	Required   []string
	Items      *schema
}

func (s *schema) check(value any) error {
	if s == nil {
		return fmt.Errorf("%v is not described", value)
	}
	kind := "null"
	switch v := value.(type) {
	case string:
		kind = "string"
	case bool:
		kind = "boolean"
	case float64:
		if kind = "number"; strings.Contains(fmt.Sprint(s.Type), "integer") && v == math.Trunc(v) {
			kind = "integer"
		}
	case []any:
		kind = "array"
		for _, item := range v {
			if err := s.Items.check(item); err != nil {
				return err
			}
		}
	case map[string]any:
		kind = "object"
		for _, name := range s.Required {
			if _, has := v[name]; !has {
				return fmt.Errorf("%s is missing", name)
			}
		}
		for name, member := range v {
			if err := s.Properties[name].check(member); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	if several, _ := s.Type.([]any); kind != s.Type && !slices.Contains(several, any(kind)) {
		return fmt.Errorf("%v is not of type %s", value, s.Type)
	}
	return nil
}

type (
	cell struct{ Value, Name string }
	line struct {
		Key                []cell
		Other              bool
		Filter             string
		Points             []float64
		Min, Avg, Max, P95 float64
	}
	graph struct {
		Rows  []line
		Total line
	}
	series struct {
		Tables, Notes              []string
		SQL                        string
		Forward, Reverse, Previous graph
	}
	top struct {
		Rows  []line
		Total float64
		Notes []string
		Known float64 `json:"known_seconds"`
	}
)

func (t top) bytes() float64 { return t.Total * t.Known / 8 }
