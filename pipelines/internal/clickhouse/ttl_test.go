package clickhouse

import (
	"reflect"
	"testing"
	"time"
)

var ttlCases = map[string]TTL{
	"MergeTree ORDER BY ttl SETTINGS a = ' TTL '":                                     {},
	"MergeTree ORDER BY a TTL toDateTime(time) + toIntervalSecond(60) SETTINGS a = 1": {Retention: time.Minute},
	"MergeTree ORDER BY a TTL time + toIntervalDay(1) TO VOLUME 'a, \\' SETTINGS b', time + toIntervalWeek(2)": {
		Retention: 14 * day, Rules: []string{"time + toIntervalDay(1) TO VOLUME 'a, \\' SETTINGS b'"},
	},
	"MergeTree ORDER BY a TTL time + toIntervalDay(1) WHERE proto IN (1, 58)": {Rules: []string{"time + toIntervalDay(1) WHERE proto IN (1, 58)"}},
	"MergeTree ORDER BY a TTL time + toIntervalDay(1) GROUP BY a, b SET c = max(c), d = 1, time + toIntervalYear(1)": {
		Retention: year, Rules: []string{"time + toIntervalDay(1) GROUP BY a", "b SET c = max(c)", "d = 1"},
	},
	"MergeTree ORDER BY a TTL toStartOfMonth(time) + toIntervalMonth(3)": {Rules: []string{"toStartOfMonth(time) + toIntervalMonth(3)"}, Custom: true},
}

func TestParseTTL(t *testing.T) {
	for engine, want := range ttlCases {
		if got := ParseTTL(engine); !reflect.DeepEqual(got, want) {
			t.Errorf("%s\n got: %#v\nwant: %#v", engine, got, want)
		}
	}
}

func FuzzParseTTL(f *testing.F) {
	for engine := range ttlCases {
		f.Add(engine)
	}
	f.Fuzz(func(t *testing.T, engine string) {
		ttl := ParseTTL(engine)
		if again := ParseTTL("MergeTree " + ttl.String()); ttl.Retention < 0 || ttl.Retention > 0 && again.Retention != ttl.Retention {
			t.Errorf("%#v is written as %q, which reads as %#v", ttl, ttl, again)
		}
	})
}
