package checkpoint

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/schemas"
)

func TestSaveWritesHeldDataOnce(t *testing.T) {
	l, processors := openLog(t)
	encoder, now := flowgen.NewEncoder(schemas.IPFIX), time.Unix(1_700_000_000, 0)
	template, mix := encoder.Templates(now)[0], flowgen.NewMix(1, []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")})
	d := schemas.Datagram{Time: schemas.At(now), Source: netip.MustParseAddrPort("192.0.2.1:9")}

	const saves = 20 // more than the first tail that a restore reads
	p, sent := processors.New(nil), 0
	for offset := range int64(saves) {
		for _, d.Payload = range encoder.Encode(now, mix.Flows(now, 500)) {
			p.Datagram(t.Context(), &d)
			sent += len(d.Payload)
		}
		must(t, l.Save(t.Context(), p, Position{Offset: offset}))
	}
	written := 0
	span, err := kafka.PartitionSpan(t.Context(), l.client, schemas.TopicState, 0)
	must(t, err)
	must(t, l.cluster.Scan(t.Context(), schemas.TopicState, 0, span, func(r *kgo.Record) error {
		written += len(r.Value)
		return nil
	}))
	if written > sent*11/10 {
		t.Errorf("checkpoints have %d bytes for %d of held data", written, sent)
	}

	for _, offset := range []int64{0, 7, saves - 1} {
		released := 0
		next := processors.New(func(flows []schemas.Flow) { released += len(flows) })
		from, err := l.load(t.Context(), next, Position{Offset: offset})
		must(t, err)
		d.Payload = template
		next.Datagram(t.Context(), &d)
		if next.Flush(t.Context()); from != offset || released != 500*int(offset+1) {
			t.Errorf("for offset %d it loads %d, which releases %d flows", offset, from, released)
		}
	}
}

func TestFinderFollowsSeries(t *testing.T) {
	at := func(nonce uint64, index uint32, offset int64) []byte {
		return split(header{Position: Position{Offset: offset}, Nonce: nonce, Index: index}, []byte{byte(offset)})[0]
	}
	version1 := slices.Concat([]byte{1}, make([]byte, 20), binary.BigEndian.AppendUint64(nil, 9), make([]byte, 15), []byte{1, 9})
	for name, tc := range map[string]struct {
		log  [][]byte
		want []byte
		done bool
	}{
		"a whole series":           {[][]byte{at(1, 0, 10), at(1, 1, 20), at(1, 2, 30)}, []byte{10, 20, 30}, true},
		"a deposed writer between": {[][]byte{at(1, 0, 10), at(2, 0, 20), at(1, 1, 15), at(2, 1, 30)}, []byte{20, 30}, true},
		"a gap":                    {[][]byte{at(1, 0, 10), at(1, 2, 30)}, []byte{10}, false},
		"its start not yet read":   {[][]byte{at(2, 0, 5), at(1, 1, 20)}, []byte{5}, false},
		"version 1":                {[][]byte{version1}, []byte{9}, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := finder{want: Position{Offset: 50}}
			for _, value := range tc.log {
				h, chunk, err := parse(value)
				must(t, err)
				f.add(h, chunk)
			}
			if got := bytes.Join(f.best.series(), nil); !bytes.Equal(got, tc.want) || f.isDone() != tc.done {
				t.Errorf("found %v, done: %v", got, f.isDone())
			}
		})
	}
}
