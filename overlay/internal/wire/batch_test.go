package wire

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weirflow/weir/overlay/internal/codec"
)

var sampleRecords = []string{"p t1 one", "p t2 two", "q t3 ", "q t1 four", "p t1 five"}

func sample() []byte {
	var b Builder
	entries := map[string]*Entry{}
	for _, text := range []string{"p", "q", "t1", "t2", "t3"} {
		entries[text] = &Entry{Text: text}
	}
	// An earlier batch must leave nothing behind in the entries.
	b.Add(entries["q"], entries["t3"], 1)
	b.Seal(TypeBatch)
	for _, record := range sampleRecords {
		fields := strings.Split(record, " ")
		copy(b.Add(entries[fields[0]], entries[fields[1]], len(fields[2])), fields[2])
	}
	return b.Seal(TypeBatch).B
}

func records(t *testing.T, frame []byte) (all []string) {
	t.Helper()
	var b Batch
	if err := b.Parse(frame); err != nil {
		t.Fatal(err)
	}
	if n, err := BodyLen(frame, MaxBody); n != len(frame)-HeaderLen || err != nil {
		t.Fatalf("the header says %d, %v for a frame of %d", n, err, len(frame))
	}
	var topics [][]byte
	for topic, rest := []byte(nil), b.Topics; len(rest) > 0; topics = append(topics, topic) {
		topic, rest = NextTopic(rest)
	}
	for _, run := range b.Runs {
		for at := 0; at < len(run.Records); {
			topic, payload, next := RecordAt(run.Records, at)
			all, at = append(all, fmt.Sprintf("%s %s %s", b.Paths[run.Path], topics[topic], payload)), next
		}
	}
	return all
}

func TestBatchRoundTrip(t *testing.T) {
	if got := records(t, sample()); !slices.Equal(got, sampleRecords) {
		t.Errorf("got %q", got)
	}
	var b Batch
	if err := b.Parse(sample()); err != nil || string(b.Topics) != "\x00\x02t1\x00\x02t2\x00\x02t3" || len(b.Paths) != 2 {
		t.Fatalf("topics %q, %d paths, %v", b.Topics, len(b.Paths), err)
	}
	if got := records(t, b.Split([]string{"", "x"}).B); !slices.Equal(got, []string{"x t3 ", "x t1 four"}) {
		t.Errorf("split: %q", got)
	}
	if got := records(t, b.Reroute([]string{"y", "z"})); got[0] != "y t1 one" || got[3] != "z t1 four" || len(got) != 5 {
		t.Errorf("rerouted: %q", got)
	}
}

func TestBatchRefusesDamage(t *testing.T) {
	var b Batch
	for n := range len(sample()) {
		if err := b.Parse(sample()[:n]); !errors.Is(err, codec.ErrMalformed) {
			t.Errorf("cut at %d: %v", n, err)
		}
	}
	for at, want := range map[int]string{runsStart + 1: "path index 9 in a table of 2", runsStart + itemLen + 1: "topic index 9 in a table of 3"} {
		frame := sample()
		frame[at] = 9
		if err := b.Parse(frame); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzBatch(f *testing.F) {
	f.Add(sample())
	f.Fuzz(func(t *testing.T, frame []byte) {
		var b Batch
		if b.Parse(frame) != nil {
			return
		}
		routes := slices.Repeat([]string{"r"}, len(b.Paths))
		split := records(t, b.Split(routes).B)
		if rerouted := records(t, b.Reroute(routes)); !slices.Equal(split, rerouted) || len(split) != b.Messages() {
			t.Errorf("split %q, rerouted %q", split, rerouted)
		}
	})
}

// fill makes a full batch of 16-byte messages, and returns how many there are.
func fill(b *Builder, path *Entry, topics []Entry) (frame *Buffer, n int) {
	var payload [16]byte
	for next := 0; b.Fits(len(payload)); n++ {
		if !b.Extend(path, &topics[next], payload[:]) {
			copy(b.Add(path, &topics[next], len(payload)), payload[:])
		}
		if next++; next == len(topics) {
			next = 0
		}
	}
	return b.Seal(TypeBatch), n
}

func BenchmarkCodec(b *testing.B) {
	path := &Entry{Text: Route{[]string{"a"}, chain("b", "c", "d")}.Encode()}
	topics := make([]Entry, 1000)
	for i := range topics {
		topics[i].Text = fmt.Sprint("topic.", i)
	}
	var builder Builder
	var batch Batch
	frame, messages := fill(&builder, path, topics)
	for _, step := range []struct {
		name string
		run  func()
	}{
		{"encode", func() { made, _ := fill(&builder, path, topics); made.Free() }},
		{"check", func() { _ = batch.Parse(frame.B) }},
		{"split", func() { _ = batch.Parse(frame.B); batch.Split([]string{path.Text}).Free() }},
	} {
		b.Run(step.name, func(b *testing.B) {
			for b.Loop() {
				step.run()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*messages), "ns/message")
		})
	}
}
