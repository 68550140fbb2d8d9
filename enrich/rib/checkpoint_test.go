package rib_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/schemas"
)

const checkpointHeader = 17

func sampleCheckpoint(tb testing.TB) (*rib.RIB, []byte) {
	r := rib.New(rib.Config{})
	w := routerOf(tb, r, routerID(1))
	w.SetName("edge1")
	vpn := announce(second(2), 2, prefixes("10.0.0.0/8")...)
	vpn.Family, vpn.Routes[0].RD, vpn.Routes[0].Label = schemas.IPv4VPN, 5, 16
	apply(tb, w, &schemas.RouteUpdate{Time: second(1), Action: schemas.PeerUp, Peer: peer(1), LocalAddr: ip("192.0.2.9"), TableName: "blue"},
		announce(second(2), 1, prefixes("10.0.0.0/8", "2001:db8::/32")...), vpn)
	w.Closed(second(3), time.Minute)
	var saved bytes.Buffer
	check(tb, w.Checkpoint(&saved))
	return r, saved.Bytes()
}

func TestCheckpointKeepsTheSession(t *testing.T) {
	before, saved := sampleCheckpoint(t)
	r, in := rib.New(rib.Config{}), bytes.NewBuffer(append(saved, "next"...))
	w := routerOf(t, r, routerID(1))
	check(t, w.Restore(in))
	if in.String() != "next" {
		t.Errorf("Restore left %q", in)
	}
	got, want := r.Stats().Routers[0], before.Stats().Routers[0]
	if want.Bytes, want.History = got.Bytes, second(2); !reflect.DeepEqual(got, want) {
		t.Errorf("restored %+v, want %+v", got, want)
	}
	if _, kind := r.Match(schemas.ExporterID{Site: site, Addr: ip("192.0.2.9")}, ""); kind != rib.MatchPeerUp {
		t.Errorf("matched by %q", kind)
	}
	wantAS(t, r, second(62), "2001:db8::1", 1)
	wantAS(t, r, second(63), "2001:db8::1", 0)
	w.Resumed()
	wantAS(t, r, second(999), "2001:db8::1", 1)
}

func TestRestoreOfDamagedCheckpointChangesNothing(t *testing.T) {
	_, saved := sampleCheckpoint(t)
	r := rib.New(rib.Config{})
	w := routerOf(t, r, routerID(1))
	apply(t, w, announce(1, 9, host(1)))
	for i := range saved {
		flipped := bytes.Clone(saved)
		flipped[i] ^= 0x40
		for _, bad := range [][]byte{saved[:i], flipped} {
			if err := w.Restore(bytes.NewReader(bad)); !errors.Is(err, rib.ErrCheckpoint) {
				t.Fatalf("damage at byte %d: %v", i, err)
			}
		}
	}
	wantAS(t, r, 0, "10.0.0.1", 9)
	saved[4] = 2
	if err := w.Restore(bytes.NewReader(saved)); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("a later format gives %v", err)
	}
}

// FuzzRestore mends the length and checksum, so that damage reaches the body's reader.
func FuzzRestore(f *testing.F) {
	_, saved := sampleCheckpoint(f)
	f.Add(saved[checkpointHeader:])
	r := rib.New(rib.Config{})
	f.Fuzz(func(t *testing.T, body []byte) {
		b := binary.LittleEndian.AppendUint64(bytes.Clone(saved[:5]), uint64(len(body)))
		b = binary.LittleEndian.AppendUint32(b, crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))
		w := routerOf(t, r, routerID(1))
		if err := w.Restore(bytes.NewReader(append(b, body...))); err != nil {
			if !errors.Is(err, rib.ErrCheckpoint) && !errors.Is(err, rib.ErrLimit) {
				t.Fatal(err)
			}
			return
		}
		r.Explain(rib.Query{Addr: ip("10.0.0.1")})
		apply(t, w, announce(second(4), 9, prefixes("10.0.0.0/8")...))
		w.Release(second(4))
		w.Compact()
		asAt(r, 0, "2001:db8::1")
		var again bytes.Buffer
		check(t, w.Checkpoint(&again))
		check(t, w.Restore(&again))
	})
}
