package up

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// wantNumbers checks that the flow topic holds the datagrams "0", "1" and so on, in order.
func wantNumbers(t *testing.T, connect func(...kgo.Opt) (*kgo.Client, error), count int) {
	t.Helper()
	client, err := connect(kgo.ConsumeTopics(schemas.TopicFlows))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), weirtest.Timeout)
	defer cancel()
	for next := 0; next < count; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("after %d of %d datagrams: %v", next, count, err)
		}
		for record := range fetches.RecordsAll() {
			var d schemas.Datagram
			if err := d.ParseRecord(record.Value); err != nil || string(d.Payload) != strconv.Itoa(next) {
				t.Fatalf("datagram %q is in the place of %d: %v", d.Payload, next, err)
			}
			next++
		}
	}
}

// The test holds the sockets and passes them as systemd does.
func TestSocketActivationBridgesARestart(t *testing.T) {
	t.Parallel()
	site := weirtest.NewSite(t)
	var files []*os.File
	hold := func(socket interface {
		File() (*os.File, error)
		Close() error
	}, err error) {
		if err != nil {
			t.Fatal(err)
		}
		defer socket.Close()
		file, err := socket.File()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { file.Close() })
		files = append(files, file)
	}
	unused := weirtest.FreeAddress(t)
	hold(net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(site.Flows))))
	hold(net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.MustParseAddrPort(site.BMP))))
	hold(net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(unused))))
	activate := func() *weirtest.Process {
		weir := site.Command(context.Background(), "up", "--stages", "collect")
		cmd := exec.Command("sh", append([]string{"-c", `LISTEN_PID=$$ LISTEN_FDS=3 exec "$@"`, "sh"}, weir.Args...)...)
		cmd.ExtraFiles = files
		p := weirtest.Launch(t, cmd)
		p.HTTP = site.HTTP
		weirtest.Eventually(t, func() error { _, err := p.Get("/readyz"); return err })
		return p
	}
	conn, sent := weirtest.Dial(t, "udp", "127.0.0.1", site.Flows), 0
	send := func() {
		for end := sent + 50; sent < end; sent++ {
			weirtest.Send(t, conn, []byte(strconv.Itoa(sent)))
		}
	}

	send()
	first := activate()
	send()
	if status := first.Stop(); status != 0 || !strings.Contains(first.Log(), "address="+unused) {
		t.Fatalf("status %d, or no warning of the socket that the config lacks", status)
	}
	send()
	weirtest.Send(t, weirtest.Dial(t, "tcp", "127.0.0.1", site.BMP), routegen.AppendInitiation(nil, "edge1"))
	activate().AwaitMetric(1, "weir_collect_bmp_messages_total")
	wantNumbers(t, site.KafkaClient, sent)
}

func TestCollectReplacesARunningOneUnderTraffic(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("a handover needs Linux")
	}
	t.Parallel()
	broker := weirtest.Broker(t)
	site := weirtest.NewSite(t, "kafka.brokers="+broker.Address, "collect.sockets=2")
	running := site.Start("collect")
	conn, total := weirtest.Dial(t, "udp", "127.0.0.1", site.Flows), make(chan int, 1)
	traffic, stop := context.WithTimeout(t.Context(), weirtest.Timeout)
	defer stop()
	go func() {
		sent := 0
		for ; traffic.Err() == nil; sent++ {
			fmt.Fprint(conn, sent)
			time.Sleep(2 * time.Millisecond)
		}
		total <- sent
	}()
	for range 3 {
		next := weirtest.Launch(t, site.Command(context.Background(), "collect"))
		if status := running.Wait(); status != 0 {
			t.Fatalf("the replaced collector ended with status %d", status)
		}
		running, next.HTTP = next, site.HTTP
		weirtest.Eventually(t, func() error { _, err := running.Get("/readyz"); return err })
	}
	stop()
	wantNumbers(t, broker.Client, <-total)
	wantFailure(t, site.Try("collect", "--set", "site=other"), "http.listen: "+site.HTTP+" is in use")
}
