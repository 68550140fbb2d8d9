package rib_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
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
	vpn.RouteTargets = []schemas.RouteTarget{redTarget}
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

// format1 was written by the first release. It has the VRF red, with its name and
// a default route; VPN routes to 10.1.0.0/16 from red and to 10.2.0.0/16 from
// redOnPE2; and in the global table a rejected 20.1.5.0/24 within 20.1.0.0/16.
const format1 = "testdata/format1.wrib"

func TestRestoreOfFormat1(t *testing.T) {
	saved, err := os.ReadFile(format1)
	check(t, err)
	r := rib.New(rib.Config{})
	w := routerOf(t, r, routerID(1))
	want := func(at int, f schemas.Flow, as uint32) {
		t.Helper()
		if got := (&scenario{flow: f}).enrich(r, second(at)).DstAS; got != as {
			t.Errorf("%v at %d s: AS%d, want AS%d", f.DstAddr, at, got, as)
		}
	}
	remote := schemas.Flow{InVRFName: "red", DstAddr: ip("10.2.0.1"), NextHop: pe2}
	labelled := remote
	labelled.MPLSLabels = []uint32{labelOf(redOnPE2)}
	for range 2 { // and once more, as format 2
		check(t, w.Restore(bytes.NewReader(saved)))
		want(10, to("20.1.5.5"), rightful)
		want(10, schemas.Flow{InVRFName: "red", DstAddr: ip("10.1.0.1")}, redSite)
		want(10, schemas.Flow{InVRFName: "red", DstAddr: ip("10.3.0.1")}, redDefault)
		want(10, labelled, redRemote)
		want(10, remote, 0) // not the default route
		if !r.Stats().Routers[0].Outdated {
			t.Error("the missing targets do not show")
		}
		var again bytes.Buffer
		check(t, w.Checkpoint(&again))
		saved = again.Bytes()
	}

	w.Opened(second(20))
	for _, m := range []message{
		vpnRoute(red, "10.1.0.0/16", pe1, redSite, redTarget), vpnRoute(redOnPE2, "10.2.0.0/16", pe2, redRemote, redTarget),
		messageOf(schemas.EndOfRIB, reflector, post).with(func(m *message) { m.Family = schemas.IPv4VPN }),
	} {
		m.Time = second(21)
		apply(t, w, &m.RouteUpdate)
	}
	if want(22, remote, redRemote); r.Stats().Routers[0].Outdated {
		t.Error("still outdated after a new session")
	}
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
	saved[4] = 3
	if err := w.Restore(bytes.NewReader(saved)); err == nil || !strings.Contains(err.Error(), "version 3") {
		t.Errorf("a later format gives %v", err)
	}
}

// FuzzRestore repairs the length and checksum, so that damage reaches the body's reader.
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
		r.Explain(rib.Query{Addr: ip("10.0.0.1"), RD: 5})
		apply(t, w, announce(second(4), 9, prefixes("10.0.0.0/8")...))
		w.Release(second(4))
		w.Compact()
		asAt(r, 0, "2001:db8::1")
		var again bytes.Buffer
		check(t, w.Checkpoint(&again))
		check(t, w.Restore(&again))
	})
}
