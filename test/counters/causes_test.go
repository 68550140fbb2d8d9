package counters

import (
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/pcapgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

const (
	frameBytes = 1018
	samples    = 40 // each way in each step
	step       = 10 * time.Second
	length     = 20 * time.Minute
)

// router forwards at a steady rate, both ways between ports 1 and 2. It sends its counters by sFlow.
type router struct {
	protocol       schemas.FlowType
	stated, actual uint32 // sampling rates
	fault          string
	want           string // the verdicts, in and out, port by port
}

var routers = []router{
	{schemas.SFlow5, 1024, 1024, "wrap and reboot", strings.Repeat("agrees ", 4)},
	{schemas.SFlow5, 1000, 4096, "", strings.Repeat("wrong_rate:4096 ", 4)},
	{schemas.NetFlow9, 0, 512, "", strings.Repeat("missing_rate:512 ", 4)},
	{schemas.IPFIX, 1024, 1024, "loss", strings.Repeat("export_loss ", 4)},
	{schemas.NetFlow5, 1024, 1024, "twice", strings.Repeat("double_sampling ", 4)},
	{schemas.NetFlow9, 1024, 1024, "one way", "agrees direction_not_sampled port_not_sampled agrees "},
	{schemas.IPFIX, 1024, 1024, "not IP", "not_ip agrees agrees agrees "},
	{schemas.SFlow5, 1024, 1024, "outage", strings.Repeat("agrees ", 4)},
}

func address(i int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(1 + i)}) }

func flow(in, out uint32, bytes uint64, rate uint32) schemas.Flow {
	return schemas.Flow{
		SrcAddr: netip.MustParseAddr("198.51.100.7"), DstAddr: netip.MustParseAddr("203.0.113.9"), EType: 0x800, Proto: 17,
		Bytes: bytes, Packets: 1, SamplingRate: rate, InIf: in, OutIf: out,
	}
}

func (r router) send(flows, agent *flowgen.Encoder, now time.Time, n uint64) [][]byte {
	bytes := uint64(frameBytes)
	if r.protocol != schemas.SFlow5 {
		bytes -= 18
	}
	var records []schemas.Flow
	for range samples {
		there, back := flow(1, 2, bytes, r.stated), flow(2, 1, bytes, r.stated)
		there.FlowStart, there.FlowEnd, back.FlowStart, back.FlowEnd = schemas.At(now), schemas.At(now), schemas.At(now), schemas.At(now)
		if records = append(records, there); r.fault != "one way" {
			records = append(records, back)
		}
	}
	if r.fault == "twice" {
		records = append(records, records...)
	}
	datagrams := flows.Encode(now, records)
	if r.fault == "loss" && n%5 >= 3 {
		datagrams = nil
	}
	counts := schemas.Counts{Packets: n * samples * uint64(r.actual)}
	counts.Octets = counts.Packets * frameBytes
	if r.fault == "wrap and reboot" && n < 70 {
		counts.Octets += math.MaxUint64 - 1e9
	} else if r.fault == "wrap and reboot" {
		counts.Packets -= 70 * samples * uint64(r.actual)
		counts.Octets = counts.Packets * frameBytes
	}
	readings := make([]schemas.CounterReading, 2)
	for i := range readings {
		readings[i] = schemas.CounterReading{Name: fmt.Sprint("et-", i+1), CounterValues: schemas.CounterValues{Index: uint32(i + 1), Type: 6, Speed: 1000, In: counts, Out: counts}}
	}
	if r.fault == "not IP" {
		readings[0].In = schemas.Counts{Octets: counts.Octets * 3 / 2, Packets: counts.Packets * 3 / 2}
	}
	if r.fault == "outage" && n >= 30 && n < 60 {
		return nil
	}
	return append(datagrams, agent.Counters(now, readings)...)
}

func capture(t *testing.T, start time.Time) string {
	encoders := make([][2]*flowgen.Encoder, len(routers))
	for i, r := range routers {
		if encoders[i] = [2]*flowgen.Encoder{flowgen.NewEncoder(r.protocol), flowgen.NewEncoder(schemas.SFlow5)}; r.protocol == schemas.SFlow5 {
			encoders[i][1] = encoders[i][0]
		}
	}
	var packets []pcapgen.Packet
	for n := range uint64(length/step) + 1 {
		now := start.Add(time.Duration(n) * step)
		for i, r := range routers {
			for _, d := range r.send(encoders[i][0], encoders[i][1], now, n) {
				packets = append(packets, pcapgen.Packet{Time: now, Data: pcapgen.UDP(netip.AddrPortFrom(address(i), 9000), d)})
			}
		}
	}
	path := filepath.Join(t.TempDir(), "routers.pcap")
	if err := os.WriteFile(path, pcapgen.File(packets...), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestInterfacesNamesEachCause(t *testing.T) {
	t.Parallel()
	site := weirtest.NewSite(t)
	up, start := site.Start("up"), time.Now().Truncate(5*time.Minute).Add(-length-10*time.Minute)
	site.Run("import", "--keep-time", capture(t, start))
	site.Await("SELECT uniqExact(exporter), min(last) = "+fmt.Sprint(start.Add(length).Unix())+
		" FROM (SELECT exporter, max(toUInt32(time) + last_second) AS last FROM interface_counters GROUP BY exporter)", fmt.Sprint(len(routers), "\t1"))
	site.AwaitRollups()

	got := map[string]string{}
	for line := range strings.Lines(site.Run("interfaces", "--format", "json")) {
		var row struct {
			Exporter, Verdict string
			FittingRate       int     `json:"fitting_rate"`
			Peak              float64 `json:"peak_bps"`
		}
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			t.Fatal(err)
		}
		got[row.Exporter] += strings.TrimSuffix(fmt.Sprint(row.Verdict, ":", row.FittingRate), ":0") + " "
		if want := 8 * frameBytes * samples * 1024 / step.Seconds(); row.Exporter == address(0).String() && math.Abs(row.Peak-want) > 1 {
			t.Errorf("across a wrap and a reboot the peak is %v, want %v", row.Peak, want)
		}
	}
	for i, r := range routers {
		if got := got[address(i).String()]; got != r.want {
			t.Errorf("%v has %s\nwant %s", address(i), got, r.want)
		}
	}

	// Port 2 of this router is in no flow as an input, so only its counters can draw it.
	for filter, share := range map[string]float64{"exporter = 192.0.2.2 and in_if = 1": 4, "exporter = 192.0.2.6 and in_if_name = 'et-2'": 1, "exporter = 192.0.2.2 and in_if = 1 and proto = udp": 0} {
		page, err := up.Get(fmt.Sprintf("/api/v1/series?unit=frame_bits&step=5m&from=%d&to=%d&filter=%s", start.Unix()-300, start.Add(length).Unix(), url.QueryEscape(filter)))
		var series struct{ Counters []*float64 }
		if err != nil || json.Unmarshal([]byte(page), &series) != nil {
			t.Fatal(err, page)
		}
		want := share * 8 * frameBytes * samples * 1024 / step.Seconds()
		if c := series.Counters; share == 0 && c != nil || share > 0 && (len(c) != 5 || c[0] != nil || c[2] == nil || math.Abs(*c[2]-want) > 1) {
			t.Errorf("for %s the counters are not a gap and then %v: %s", filter, want, page[max(strings.Index(page, `"counters"`), 0):])
		}
	}

	health := site.Run("coverage", "192.0.2.8", "--format", "tsv", "--from", fmt.Sprint(start.Unix()), "--to", fmt.Sprint(start.Add(length).Unix()))
	if strings.Count(health, "\tseen\t") != 3 || !strings.Contains(strings.Split(health, "\n")[2], "\tsilent\t0\t0\t") {
		t.Errorf("the second five minutes are not the one silence:\n%s", health)
	}
	awaitProblems(t, site, true, "its flows have 1000, and 4096 would fit", "gives no sampling rate, and 512 would fit", "Its flows are 60% of the counters", "Export is being lost")
	if r := site.Try("interfaces", "nowhere"); r.Status != 2 || !strings.Contains(r.Stderr, `"nowhere"`) {
		t.Errorf("an unknown exporter gives %+v", r)
	}
}

func awaitProblems(t *testing.T, site *weirtest.Site, present bool, texts ...string) {
	t.Helper()
	weirtest.Eventually(t, func() error {
		problems := site.Run("status", "problems")
		for _, text := range texts {
			if strings.Contains(problems, text) != present {
				return fmt.Errorf("%q is among the problems: %v\n%s", text, !present, problems)
			}
		}
		return nil
	})
}
