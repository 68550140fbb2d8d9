package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weirflow/weir/overlay/internal/routing"
)

const meshM = "A-B A-C A-J B-D B-E C-F C-G C-H D-I E-I F-G G-H G-J H-J I-J"

func TestSubscriptionFloodsOnce(t *testing.T) {
	m := convergedMesh(t, meshM)
	m.subscribe("G", "g")
	m.converge()
	for distance, ids := range map[int]string{1: "C F H J", 2: "A I", 3: "B D E"} {
		for id := range strings.FieldsSeq(ids) {
			view := m.nodes[id].table.View()
			equal(t, id+"'s distance to G", len(view.Nodes["G"].Path), distance)
			equal(t, id+"'s subscribers", fmt.Sprint(view.Subscribers("g/1")), "[G]")
		}
	}
	if m.adverts > len(m.links) {
		t.Errorf("%d messages for %d link directions", m.adverts, len(m.links))
	}
}

func TestMessageTakesTheBestPath(t *testing.T) {
	m := convergedMesh(t, meshM)
	m.subscribe("G", "g")
	m.converge()
	m.publish("A", "g")
	equal(t, "crossings", fmt.Sprint(m.crossings), "[A>C C>G]")
	equal(t, "receivers", fmt.Sprint(m.delivered), "[G]")
	equal(t, "A's paths to G", fmt.Sprint(m.nodes["A"].table.View().Paths("A")["G"]), "[[C G] [J G] [B D I J G]]")
}

func TestPathsMergeIntoTrees(t *testing.T) {
	m := convergedMesh(t, meshM)
	for id := range strings.FieldsSeq("D E G H I") {
		m.subscribe(id, "t")
	}
	m.converge()
	m.publish("A", "t")
	slices.Sort(m.crossings)
	equal(t, "crossings", fmt.Sprint(m.crossings), "[A>B A>C A>J B>D B>E C>G C>H J>I]")
	equal(t, "receivers", fmt.Sprint(m.delivered), "[D E G H I]")
}

func TestRevocationMovesPaths(t *testing.T) {
	m := convergedMesh(t, meshM)
	m.cut("B", "E")
	m.converge()
	equal(t, "A to E", m.path("A", "E"), "J I E")
	equal(t, "B to E", m.path("B", "E"), "D I E")
	equal(t, "B's lost links", m.count("B", routing.Lost, "E"), 1)
	for _, id := range m.ids {
		equal(t, "unreachable at "+id, m.count(id, routing.Unreachable, ""), 0)
	}
}

func TestRoutingAfterTheLastPathFails(t *testing.T) {
	m := convergedMesh(t, meshM)
	m.subscribe("E", "e")
	m.cut("B", "E")
	m.converge()
	m.cut("I", "E")
	m.converge()
	for _, id := range m.ids {
		if id != "E" {
			equal(t, "unreachable at "+id, m.count(id, routing.Unreachable, "E"), 1)
			m.publish(id, "e")
		}
	}
	equal(t, "crossings", len(m.crossings), 0)
}

func TestLeafOnlyEndsPaths(t *testing.T) {
	m := convergedMesh(t, meshM, "E")
	m.subscribe("E", "e")
	m.subscribe("G", "g")
	m.cut("B", "D") // through E would now be B's shortest way to I
	m.converge()
	for _, from := range m.ids {
		for _, paths := range m.nodes[from].table.View().Paths(from) {
			for _, path := range paths {
				if slices.Contains(path[:len(path)-1], "E") {
					t.Errorf("%s has the path %v", from, path)
				}
			}
		}
	}
	m.publish("A", "e")
	m.publish("E", "g")
	equal(t, "receivers", fmt.Sprint(m.delivered), "[E G]")
	m.checkRoutes()
}

// inFlight takes what one node has sent to another off their link.
func (m *mesh) inFlight(from, to string) []packet {
	packets := m.links[pair{from, to}]
	m.links[pair{from, to}] = nil
	if len(packets) == 0 {
		m.t.Fatalf("%s has sent %s nothing", from, to)
	}
	return packets
}

func (m *mesh) inject(from, to string, packets []packet) {
	m.links[pair{from, to}] = append(m.links[pair{from, to}], packets...)
	m.converge()
}

func TestRoutingIgnoresALateAdvert(t *testing.T) {
	for _, ticks := range []int{0, 60, 1000} { // at once, after 6 s, and after C is forgotten
		m := convergedMesh(t, "A-B")
		m.add("C", false)
		m.link("B", "C")
		old := slices.Concat(m.links[pair{"C", "B"}], m.links[pair{"B", "A"}])
		m.converge()
		equal(t, "before the cut", m.path("A", "C"), "B C")
		m.cut("B", "C")
		m.converge()
		for range ticks {
			m.step()
		}
		m.reset()
		m.inject("B", "A", old)
		equal(t, "after the replay", m.path("A", "C"), "none")
		equal(t, "events", len(m.nodes["A"].events), 0)
		m.link("B", "C")
		m.converge()
		m.checkRoutes()
	}
}

func TestRoutingIgnoresALateRevocation(t *testing.T) {
	m := convergedMesh(t, "A-B B-C")
	m.cut("B", "C")
	revocation := m.inFlight("B", "A")
	m.link("B", "C")
	m.converge()
	m.inject("B", "A", revocation)
	equal(t, "A to C", m.path("A", "C"), "B C")
}

func TestRoutingKeepsTheNewestFilter(t *testing.T) {
	m := convergedMesh(t, "A-B B-C A-C")
	m.subscribe("C", "two")
	older := m.inFlight("C", "A")
	m.inFlight("C", "B")
	m.converge()
	m.subscribe("C", "three")
	m.converge()
	m.inject("B", "A", older)
	equal(t, "filter", fmt.Sprint(m.nodes["A"].table.View().Nodes["C"].Filter), "[three]")

	m.subscribe("C")
	m.converge()
	m.publish("A", "three")
	equal(t, "crossings after the unsubscribe", len(m.crossings), 0)
}

func TestRoutingCostIsPolynomialInAFullMesh(t *testing.T) {
	const n = 12
	var links []string
	for a := range n {
		for b := range a {
			links = append(links, fmt.Sprintf("%c-%c", 'a'+b, 'a'+a))
		}
	}
	m := newMesh(t, 1)
	for _, link := range links {
		m.add(link[:1], false)
		m.add(link[2:], false)
		m.link(link[:1], link[2:])
	}
	m.converge()
	m.checkRoutes()
	// Walking every simple path would take more than 10^8 messages for one advert.
	if m.adverts > 4*n*n*n {
		t.Errorf("the start took %d messages", m.adverts)
	}
	for _, link := range links {
		if link[2]-link[0] > 1 {
			m.adverts = 0
			m.cut(link[:1], link[2:])
			m.converge()
			if m.adverts > 2*n*n {
				t.Errorf("cutting %s took %d messages", link, m.adverts)
			}
		}
	}
	m.checkRoutes()
	equal(t, "the chain", m.path("a", "l"), "b c d e f g h i j k l")
	for _, id := range m.ids {
		equal(t, "unreachable at "+id, m.count(id, routing.Unreachable, ""), 0)
	}
}

func TestRoutingTakesANewFilterAfterARestart(t *testing.T) {
	for name, incarnation := range map[string]uint64{"later": 2000, "the wall clock went back": 5} {
		t.Run(name, func(t *testing.T) {
			m := convergedMesh(t, "A-B B-C")
			for i := range 10 {
				m.subscribe("C", fmt.Sprint("old", i))
				m.converge()
			}
			m.restart("C", incarnation, "new")
			m.converge()
			equal(t, "filter", fmt.Sprint(m.nodes["A"].table.View().Nodes["C"].Filter), "[new]")
			m.checkRoutes()
		})
	}
}

func TestRoutingDiscoversANewLink(t *testing.T) {
	m := newMesh(t, 1)
	m.add("A", false)
	m.add("B", false)
	m.link("A", "B")
	m.converge()
	equal(t, "A's events", fmt.Sprint(m.nodes["A"].events), "[{discovered B } {added B }]")
	equal(t, "B's events", fmt.Sprint(m.nodes["B"].events), "[{discovered A } {added A }]")
}
