package overlay

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/weirflow/weir/overlay/internal/routing"
	"github.com/weirflow/weir/overlay/internal/wire"
)

func greeting(id string, version uint64) []byte {
	return append([]byte(wire.Magic), wire.Hello{Lowest: version, Highest: version, ID: id}.Frame()...)
}

// batchBy makes a batch for the node "a", that goes on to "b".
func batchBy(trail ...string) []byte {
	var b wire.Builder
	tree := &routing.Tree{ID: "a", Children: []*routing.Tree{{ID: "b", Receiver: true}}}
	b.Add(&wire.Entry{Text: wire.Route{Trail: trail, Tree: tree}.Encode()}, &wire.Entry{Text: "t"}, 1)
	return b.Seal(wire.TypeBatch).B
}

// say sends bytes to a node, and waits for it to close the connection.
func say(t *testing.T, n *tested, input []byte) {
	t.Helper()
	conn, err := net.Dial("tcp", n.Addr())
	ok(t, err)
	defer conn.Close()
	ok(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = conn.Write(input)
	ok(t, err)
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the link stayed open")
	}
}

func TestBadInputClosesOnlyItsOwnLink(t *testing.T) {
	a := start(t, Config{ID: "a"})
	b := start(t, Config{ID: "b"}, a)
	received, ctx := count(t, b, "t"), timeoutContext(t)
	ok(t, a.AwaitSubscribers(ctx, "t", 1))

	badIndex := batchBy("x")
	badIndex[wire.HeaderLen+4+6+1] = 9
	bomb := new(compressor).compress(wire.Finish(append(wire.Begin(nil, wire.TypeBatch), make([]byte, wire.MaxBody+1)...)))
	advert := wire.Finish((&routing.Advert{Origin: "b", Version: routing.Version{Incarnation: 1 << 63}}).Append(wire.Begin(nil, wire.TypeAdverts)))
	linked := greeting("x", wire.Version)
	for reason, input := range map[string][]byte{
		"wrong magic number":          []byte("GET / HTTP/1.1\r\n\r\n"),
		"no shared protocol version":  greeting("x", 1),
		"both ends have the id a":     greeting("a", wire.Version),
		"the limit is 1024":           []byte(wire.Magic + "\x01\x00\x01\x00\x00"),
		"frame of 4294967295 bytes":   slices.Concat(linked, []byte("\x06\xff\xff\xff\xff")),
		"a frame of type 99":          slices.Concat(linked, wire.Begin(nil, 99)),
		"damaged or oversized":        slices.Concat(linked, bomb),
		"topic index 9 in a table of": slices.Concat(linked, badIndex),
		"forged path: it came from x": slices.Concat(linked, batchBy("someone")),
		"but sent an advert of b":     slices.Concat(linked, advert),
	} {
		say(t, a, input)
		eventually(t, "the reason "+reason, func() bool { return a.logged(reason) })
	}
	ok(t, a.Publish(ctx, "t", nil))
	eventually(t, "the message", func() bool { return received.Load() > 0 })
	if nodes := a.Nodes(); len(nodes) != 2 || received.Load() != 1 || b.logged("link lost") || a.Stats().Refused != 10 {
		t.Errorf("a has %v and counts %+v; b got %d messages", nodes, a.Stats(), received.Load())
	}
}

func TestLinkClosesAfterSilence(t *testing.T) {
	a := start(t, Config{ID: "a", LinkTimeout: 5 * tick})
	say(t, a, nil)
	eventually(t, "the reason", func() bool { return a.logged("no handshake within") })
	say(t, a, greeting("x", wire.Version))
	eventually(t, "the events", func() bool {
		return a.logged("silent for 500ms") && a.seen() == "discovered x, added x, lost x, unreachable x"
	})
}

func TestLinkCarriesHeartbeatsWhenIdle(t *testing.T) {
	a := start(t, Config{ID: "a"})
	conn, err := net.Dial("tcp", a.Addr())
	ok(t, err)
	defer conn.Close()
	ok(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = conn.Write(greeting("x", wire.Version))
	ok(t, err)
	l := a.newLink(conn, nil)
	ok(t, l.readMagic())
	for beats := 0; beats < 3; {
		frame, err := l.readFrame(wire.MaxBody)
		ok(t, err)
		if wire.Type(frame.B[0]) == wire.TypeHeartbeat {
			beats++
		}
	}
}

func TestMutualTLS(t *testing.T) {
	ours, theirs := must(NewAuthority(time.Hour)), must(NewAuthority(time.Hour))
	credentials := func(signer KeyPair, id string, validity time.Duration) *Credentials {
		pair := must(Issue(signer, id, validity))
		return must(NewCredentials(ours.Certificate, pair.Certificate, pair.Key))
	}
	a := start(t, Config{ID: "a", Credentials: credentials(ours, "a", time.Hour)})
	start(t, Config{ID: "b~cli", Credentials: credentials(ours, "b", time.Hour)}, a)
	ok(t, a.Await(timeoutContext(t), "b~cli"))

	for reason, c := range map[string]*Credentials{
		"signed by unknown authority": credentials(theirs, "c", time.Hour),
		"has expired":                 credentials(ours, "c", -time.Minute),
		"does not look like a TLS":    nil,
	} {
		c := start(t, Config{ID: "c", Credentials: c}, a)
		eventually(t, reason, func() bool { return a.logged(reason) && c.logged("cannot link") })
		c.Close()
	}

	// The dialler checks too.
	stranger := start(t, Config{ID: "s", Credentials: credentials(theirs, "s", time.Hour)})
	d := start(t, Config{ID: "d", Credentials: credentials(ours, "d", time.Hour)}, stranger)
	eventually(t, "the dialler's refusal", func() bool { return d.logged("untrusted certificate") })

	if _, err := Start(Config{ID: "core", Credentials: credentials(ours, "c", time.Hour)}); err == nil {
		t.Error("a node started under another's certificate")
	}
	impostor := start(t, Config{ID: "c", Credentials: credentials(ours, "c", time.Hour)})
	impostor.hello.ID = "core"
	impostor.SetPeers(a.Addr())
	eventually(t, "the impostor's refusal", func() bool { return a.logged("does not permit the id core") })
	if nodes := a.Nodes(); len(nodes) != 2 {
		t.Errorf("a has %v", nodes)
	}
}
