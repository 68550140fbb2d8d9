package capture

import (
	"maps"
	"slices"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/ip4defrag"
	"github.com/gopacket/gopacket/ip6defrag"
	"github.com/gopacket/gopacket/layers"
)

// maxPartial bounds the packets that wait for more fragments.
const maxPartial = 4096

type fragments struct {
	v4      *ip4defrag.IPv4Defragmenter
	v6      *ip6defrag.IPv6Defragmenter
	partial map[fragmentKey]int // to the packet that starts a flow datagram, or 0
}

type fragmentKey struct {
	ends gopacket.Flow
	id   uint32
}

func (f *fragments) reset() {
	*f = fragments{ip4defrag.NewIPv4Defragmenter(), ip6defrag.NewIPv6Defragmenter(), map[fragmentKey]int{}}
}

func (r *Reader) fragment4(ip *layers.IPv4) {
	key := fragmentKey{ip.NetworkFlow(), uint32(ip.Id)}
	if whole, _ := r.fragments.v4.DefragIPv4WithTimestamp(ip, r.info.Timestamp); whole != nil {
		r.reassembled(key, whole.Protocol, whole.Payload)
	} else { // a fragment that is refused leaves its packet partial
		r.await(key, ip.FragOffset == 0 && ip.Protocol == layers.IPProtocolUDP, ip.Payload)
	}
}

func (r *Reader) fragment6(ip *layers.IPv6, f *layers.IPv6Fragment) {
	key := fragmentKey{ip.NetworkFlow(), f.Identification}
	if whole := r.fragments.v6.DefragIPv6(ip, f); whole != nil {
		r.reassembled(key, whole.NextHeader, whole.Payload)
	} else {
		r.await(key, f.FragmentOffset == 0 && f.NextHeader == layers.IPProtocolUDP, f.Payload)
	}
}

func (r *Reader) await(key fragmentKey, startsUDP bool, payload []byte) {
	const udpHeaderLen = 8
	packet := r.fragments.partial[key]
	if startsUDP && len(payload) > udpHeaderLen && plausible(payload[udpHeaderLen:], int(be.Uint16(payload[4:]))-udpHeaderLen) {
		packet = r.Counts.Packets
	}
	if r.fragments.partial[key] = packet; len(r.fragments.partial) > maxPartial {
		r.dropFragments()
	}
}

func (r *Reader) reassembled(key fragmentKey, proto layers.IPProtocol, payload []byte) {
	delete(r.fragments.partial, key)
	r.transport(key.ends, gopacket.NewPacket(payload, proto, gopacket.DecodeOptions{Lazy: true, NoCopy: true}).TransportLayer())
}

func (r *Reader) dropFragments() {
	for _, packet := range slices.Sorted(maps.Values(r.fragments.partial)) {
		if packet == 0 {
			r.Counts.Ignored++
		} else {
			r.fault("packet %d starts a flow datagram whose other fragments are missing, as a filter by port leaves them out", packet)
		}
	}
	r.fragments.reset()
}
