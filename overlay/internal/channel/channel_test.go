package channel

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const testWindow = 10 * (eventCost + 3)

// rig joins a producer to consumers. Lose may swallow any message.
type rig struct {
	*Producer
	consumers map[string]*Consumer
	got       map[string][]string
	lose      func(to string, m Message) bool
}

func newRig(ids ...string) *rig {
	r := &rig{NewProducer(testWindow, rand.New(rand.NewPCG(1, 1))), map[string]*Consumer{}, map[string][]string{}, nil}
	for _, id := range ids {
		r.consumers[id] = NewConsumer(id, "p", 1, testWindow, nil)
	}
	r.run(1)
	return r
}

func (r *rig) run(ticks int) {
	for range ticks {
		r.Tick()
		for _, id := range slices.Sorted(maps.Keys(r.consumers)) {
			c := r.consumers[id]
			for _, event := range c.Take() {
				r.got[id] = append(r.got[id], string(event))
			}
			c.Ack()
			c.Tick()
			for _, s := range c.Drain() {
				if r.lose == nil || !r.lose("p", s.Message) {
					r.Receive(id, s.Message)
				}
			}
		}
		for _, s := range r.Drain() {
			for _, id := range s.To {
				if c := r.consumers[id]; c != nil && (r.lose == nil || !r.lose(id, s.Message)) {
					c.Receive(s.Message)
				}
			}
		}
	}
}

func (r *rig) broadcast(n int) (events []string) {
	for i := range n {
		events = append(events, fmt.Sprintf("%03d", i))
		r.Send([]byte(events[i]), r.Sessions()...)
	}
	return events
}

func TestConsumerOrdersEarlyAndDuplicateEvents(t *testing.T) {
	c := NewConsumer("c", "p", 7, testWindow, nil)
	events := func(numbers ...uint64) {
		for _, n := range numbers {
			c.Receive(Message{Kind: Event, Numbers: []Number{{"other", 1}, {"c", n}}, Payload: fmt.Append(nil, n)})
		}
	}
	events(13, 9, 10, 11, 13)
	c.Receive(Message{Kind: Handshake, Nonce: 6, Seq: 8}) // answers an earlier join
	if got := c.Take(); got != nil {
		t.Errorf("before the handshake: %s", got)
	}
	c.Receive(Message{Kind: Handshake, Nonce: 7, Seq: 10})
	events(15, 12, 11, 15)
	c.Receive(Message{Kind: Handshake, Nonce: 7, Seq: 10})
	events(14, 12, 1<<40)
	if got := fmt.Sprintf("%s", c.Take()); got != "[11 12 13 14 15]" {
		t.Errorf("got %s", got)
	}
}

func TestHeartbeatRevealsALostTail(t *testing.T) {
	r := newRig("c")
	var seen []Kind
	r.lose = func(_ string, m Message) bool {
		if m.Kind != Ack {
			seen = append(seen, m.Kind)
		}
		return len(seen) == 2 && m.Kind == Event
	}
	want := r.broadcast(2)
	r.run(HeartbeatTicks + NackTicks + 2)
	if !slices.Equal(r.got["c"], want) || !slices.Equal(seen[:5], []Kind{Event, Event, Heartbeat, Nack, Event}) {
		t.Errorf("got %v by way of %v", r.got["c"], seen)
	}
}

func TestChannelSurvivesHeavyLoss(t *testing.T) {
	for _, percent := range []int{33, 66} {
		r, rng := newRig("a", "b", "c", "d"), rand.New(rand.NewPCG(2, 2))
		r.lose = func(string, Message) bool { return rng.IntN(100) < percent }
		want := r.broadcast(100)
		r.run(5000)
		for id := range r.consumers {
			if !slices.Equal(r.got[id], want) {
				t.Errorf("at %d%%, %s got %v", percent, id, r.got[id])
			}
		}
		if !r.Idle() || r.Abandoned != "" {
			t.Errorf("at %d%%, idle is %v and %q was abandoned", percent, r.Idle(), r.Abandoned)
		}
	}
}

func TestProducerDropsASilentConsumerWithoutDelayingOthers(t *testing.T) {
	r := newRig("good", "silent")
	silent, session := r.consumers["silent"], r.Sessions()[1]
	delete(r.consumers, "silent")
	sent := 0
	want := r.broadcast(100)
	for _, s := range r.sends {
		if slices.Equal(s.To, []string{"good", "silent"}) {
			sent++
		}
	}
	r.run(20)
	if !slices.Equal(r.got["good"], want) || sent != 10 || session.sent != 10 {
		t.Errorf("good got %d events; %d were shared, and %d went to silent", len(r.got["good"]), sent, session.sent)
	}
	if r.run(TimeoutTicks - 21); session.Gone() {
		t.Error("dropped early")
	}
	if r.run(1); !session.Gone() || session.Backlog() != 0 || !r.Idle() || r.Abandoned != "silent" {
		t.Errorf("after the timeout: %+v", session)
	}
	r.consumers["silent"] = silent
	if r.run(HeartbeatTicks); !silent.Broken() {
		t.Error("the consumer was not told that it had been dropped")
	}
}

func TestConsumerTimesOutItsProducer(t *testing.T) {
	r := newRig("c")
	if r.run(2 * TimeoutTicks); r.consumers["c"].Broken() {
		t.Fatal("an idle channel broke")
	}
	r.lose = func(string, Message) bool { return true }
	if r.run(TimeoutTicks); !r.consumers["c"].Broken() {
		t.Error("still attached")
	}
}

func TestProducerResendsOnceForARepeatedNack(t *testing.T) {
	r := newRig("c")
	r.broadcast(5)
	at := r.Sessions()[0].Offset
	for range 3 {
		r.Receive("c", Message{Kind: Nack, Seq: at, Missing: []Range{{at + 1, at + 2}, {at + 4, at + 4}}})
	}
	if r.Resent != 3 {
		t.Errorf("resent %d events", r.Resent)
	}
}

func TestProducerDropsAConsumerForAnUnsortedNack(t *testing.T) {
	r := newRig("c")
	r.broadcast(5)
	at := r.Sessions()[0].Offset
	r.Receive("c", Message{Kind: Nack, Seq: at, Missing: []Range{{at + 4, at + 4}, {at + 1, at + 2}}})
	if len(r.Sessions()) != 0 {
		t.Error("it still has a session")
	}
}

func TestConsumerHoldsNoMoreThanItsWindow(t *testing.T) {
	r := newRig("c")
	c := r.consumers["c"]
	for i := range uint64(1000) {
		c.Receive(Message{Kind: Event, Numbers: []Number{{"c", c.Offset() + 1 + i}}, Payload: []byte(strings.Repeat("x", 100))})
	}
	if n := len(c.Take()); n == 0 || n*100 > 3*testWindow {
		t.Errorf("it held %d events", n)
	}
}

func FuzzMessage(f *testing.F) {
	f.Add((&Message{Kind: Nack, Seq: 1, Missing: []Range{{2, 3}}}).AppendHead(nil))
	f.Add(append((&Message{Kind: Event, Numbers: []Number{{"c", 2}}}).AppendHead(nil), "payload"...))
	f.Fuzz(func(t *testing.T, b []byte) {
		m, err := Parse(b)
		if err != nil {
			return
		}
		if again, err := Parse(append(m.AppendHead(nil), m.Payload...)); err != nil || !reflect.DeepEqual(again, m) {
			t.Fatalf("%+v came back as %+v, %v", m, again, err)
		}
		r := newRig("c")
		r.broadcast(20)
		// Small numbers are made to fall within the attachment.
		at := r.Sessions()[0].Offset
		m.Seq += at
		for i, gap := range m.Missing {
			m.Missing[i] = Range{gap.First + at, gap.Last + at}
		}
		for i := range m.Numbers {
			m.Numbers[i].Seq += at
		}
		r.Receive("c", m)
		r.consumers["c"].Receive(m)
		r.run(10)
	})
}
