package relay

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/kafka"
)

// OriginHeader marks a relayed record. Its value is text:
//
//	1/SITE/TOPIC-ID/PARTITION/OFFSET
//
// A record that has one is never exported, so no record can go round a loop.
const OriginHeader = "weir.origin"

const (
	originVersion = "1"
	channelPrefix = "$relay/"
	maxPartitions = 10_000
)

// source is one site's copy of a topic. Every field is part of the channel's name, so a topic
// that is recreated or given more partitions is a new channel.
type source struct {
	topic, site, id string
	partitions      int32
}

func newSource(topic, site string, info kafka.TopicInfo) source {
	return source{topic, site, hex.EncodeToString(info.ID[:]), info.Partitions}
}

func (s source) channel() string {
	return fmt.Sprintf("%s%s/%s/%s/%d", channelPrefix, s.topic, s.site, s.id, s.partitions)
}

var channelPattern = regexp.MustCompile(`^\$relay/([\w.-]+)/([\w.-]{1,63})/([0-9a-f]{32})/([1-9]\d{0,4})$`)

func parseSource(channel string) (s source, ok bool) {
	parts := channelPattern.FindStringSubmatch(channel)
	if parts == nil {
		return s, false
	}
	partitions, _ := strconv.Atoi(parts[4]) // the pattern has checked it
	return source{parts[1], parts[2], parts[3], int32(partitions)}, partitions <= maxPartitions
}

// group is the Kafka consumer group that holds the importer's checkpoints.
func (s source) group() string { return "weir.relay." + s.topic + "." + s.site + "." + s.id }

// origin is how the header of each of the source's records starts.
func (s source) origin() []byte { return []byte(originVersion + "/" + s.site + "/" + s.id + "/") }

// checkOrigin refuses a header of another version. Ignoring it would import its record a second time.
func checkOrigin(record *kgo.Record) error {
	value, relayed := originHeader(record)
	if version, _, _ := bytes.Cut(value, []byte("/")); relayed && string(version) != originVersion {
		return fmt.Errorf("the header %s at offset %d of partition %d has format version %.8q, and this release reads %s",
			OriginHeader, record.Offset, record.Partition, version, originVersion)
	}
	return nil
}

func appendOrigin(b, origin []byte, partition int32, offset int64) []byte {
	b = strconv.AppendInt(append(b, origin...), int64(partition), 10)
	return strconv.AppendInt(append(b, '/'), offset, 10)
}

func originHeader(record *kgo.Record) (value []byte, found bool) {
	for _, h := range record.Headers {
		if h.Key == OriginHeader {
			return h.Value, true
		}
	}
	return nil, false
}

// positionOf says where a record was at its source, if it came from this origin.
func positionOf(record *kgo.Record, origin []byte) (partition int32, offset int64, ok bool) {
	value, _ := originHeader(record)
	position, ours := bytes.CutPrefix(value, origin)
	if !ours {
		return 0, 0, false
	}
	first, second, _ := bytes.Cut(position, []byte("/"))
	p, errP := strconv.ParseUint(string(first), 10, 31)
	offset, errO := strconv.ParseInt(string(second), 10, 64)
	return int32(p), offset, errP == nil && errO == nil
}

// Exports lists the Kafka topics that a node offers.
func Exports(n overlay.NodeInfo) []string { return topicsOf(n.Offers) }

// Imports lists the Kafka topics that a node takes.
func Imports(n overlay.NodeInfo) []string { return topicsOf(n.Consumes) }

func topicsOf(channels []string) []string {
	topics := []string{}
	for _, channel := range channels {
		if rest, relayed := strings.CutPrefix(channel, channelPrefix); relayed {
			topic, _, _ := strings.Cut(rest, "/")
			topics = append(topics, topic)
		}
	}
	slices.Sort(topics)
	return topics
}
