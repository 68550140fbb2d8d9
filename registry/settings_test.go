package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/weirflow/weir/registry/internal/memlog"
)

func TestServerAsksAnAdminsTokenForBansAndPushes(t *testing.T) {
	s, _ := serve(t, ServerOptions{Token: "node", IsAdmin: func(token string) bool { return token == "admin" }})
	ban := func(c *Config) error { c.BannedNames = []string{"a"}; return nil }
	for _, token := range []string{"", "node", "admi"} {
		client := dial(t, ClientOptions{Token: "node", AdminToken: token}, s)
		must(client.Register(t.Context(), named("a")))
		_, err := client.Push(t.Context(), []byte("x"))
		if banErr := client.UpdateConfig(t.Context(), ban); !errors.Is(err, ErrNotAdmin) || !errors.Is(banErr, ErrNotAdmin) {
			t.Errorf("with the token %q, a push gives %v and a ban %v", token, err, banErr)
		}
		if history := must(client.History(t.Context())); len(history) != 0 {
			t.Errorf("a refused push left %v", history)
		}
	}
	admin := dial(t, ClientOptions{Token: "node", AdminToken: "admin"}, s)
	must(admin.Push(t.Context(), []byte("x")))
	must(0, admin.UpdateConfig(t.Context(), ban))
	if _, err := admin.Register(t.Context(), named("a")); !errors.Is(err, ErrBanned) {
		t.Errorf("after an admin's ban: %v", err)
	}
}

func TestHistoryIsBoundedAndOutlastsSnapshots(t *testing.T) {
	log := memlog.New()
	s, stop := serve(t, ServerOptions{Log: log})
	client := dial(t, ClientOptions{}, s)
	document := func(version uint64, size int) []byte { return fmt.Appendf(nil, "%0*d", size, version) }
	holds := func(first, last uint64, size int) {
		t.Helper()
		history := must(client.History(t.Context()))
		if len(history) != int(last-first+1) {
			t.Fatalf("got %d versions, want %d to %d", len(history), first, last)
		}
		for i, h := range history {
			if v := first + uint64(i); h.Version != v || !bytes.Equal(h.Document, document(v, size)) || h.Author != "ann" || h.Time.IsZero() {
				t.Fatalf("version %d is %d, by %q at %v", v, h.Version, h.Author, h.Time)
			}
		}
	}
	for v := uint64(1); v <= 60; v++ {
		must(client.PushFrom(t.Context(), Source{Author: "ann"}, document(v, 10)))
	}
	holds(10, 60, 10)
	for v := uint64(61); v <= 66; v++ {
		must(client.PushFrom(t.Context(), Source{Author: "ann"}, document(v, 512<<10)))
	}
	holds(62, 66, 512<<10)

	// The versions before the snapshot are now in it alone.
	eventually(t, "a trimmed log", func() (trimmed bool) {
		_ = log.Follow(t.Context(), func(position int64, _ []byte) error { trimmed = position > 0; return context.Canceled })
		return trimmed
	})
	stop()
	s, _ = serve(t, ServerOptions{Log: log})
	client = dial(t, ClientOptions{}, s)
	holds(62, 66, 512<<10)
}

func TestPushFromKeepsUpstreamVersionsApart(t *testing.T) {
	s, _ := serve(t, ServerOptions{})
	client := dial(t, ClientOptions{}, s)
	for _, step := range []struct{ upstream, want uint64 }{{0, 1}, {7, 2}, {7, 2}, {0, 2}, {9, 3}} {
		if got := must(client.PushFrom(t.Context(), Source{Upstream: step.upstream}, []byte("same"))); got != step.want {
			t.Errorf("upstream %d: got version %d, want %d", step.upstream, got, step.want)
		}
	}
}
