package routing

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func FuzzFilterMatchesLikeAScan(f *testing.F) {
	f.Add("a/b a a/c b/x", "a/d")
	f.Add("ab ac b", "ad")
	f.Add("weir.flows weir.bmp", "weir.")
	f.Fuzz(func(t *testing.T, list, topic string) {
		prefixes := strings.Split(list, " ")
		want := slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(topic, p) })
		if got := NewFilter(prefixes...).Matches(topic); got != want {
			t.Errorf("%q matches %q: %v", prefixes, topic, got)
		}
	})
}

func TestFilterKeepsOnlyTheShorterPrefix(t *testing.T) {
	if got := fmt.Sprint(NewFilter("b/x", "a/b", "a", "a/c", "a")); got != "[a b/x]" {
		t.Errorf("got %s", got)
	}
}

func FuzzParseAdverts(f *testing.F) {
	f.Add((&Advert{Origin: "a", Version: Version{7, 3}, Forwards: true, Links: []string{"b", "c"}}).Append(nil))
	f.Add((&Advert{Origin: "a", Kind: KindInterests, Interests: Interests{Filter{"x"}, []string{"y"}, []string{"z"}}}).Append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		adverts, _ := ParseAdverts(b)
		table := New("b", 1, true, func(*Advert) {})
		table.LinkUp("a")
		for _, a := range adverts {
			if again, err := ParseAdverts(a.Append(nil)); err != nil || !reflect.DeepEqual(again[0], a) {
				t.Fatalf("%+v came back as %+v, %v", a, again, err)
			}
			table.Receive("a", a)
			table.Flush()
		}
		view := table.View()
		view.Trees(view.Order)
		view.Paths("b")
	})
}

func TestTableEvictsUnreachableNodesFirst(t *testing.T) {
	table := New("self", 1, true, func(*Advert) {})
	for i := range MaxNodes - 1 {
		table.Receive("x", &Advert{Origin: fmt.Sprint(i)})
	}
	if table.Receive("x", &Advert{Origin: "late"}) {
		t.Error("a full table grew")
	}
	table.Tick()
	if !table.Receive("x", &Advert{Origin: "late"}) || len(table.records) != MaxNodes {
		t.Errorf("no room was made among %d records", len(table.records))
	}
}

// grid returns the table of a corner of a 7 by 7 grid.
func grid() *Table {
	const side = 7
	id := func(x, y int) string { return fmt.Sprintf("n%d%d", x, y) }
	table := New(id(0, 0), 1, true, func(*Advert) {})
	table.LinkUp(id(0, 1))
	table.LinkUp(id(1, 0))
	for i := 1; i < side*side; i++ {
		x, y := i/side, i%side
		links := []string{id(x-1, y), id(x, y-1), id(x, y+1), id(x+1, y)}
		slices.Sort(links)
		table.Receive(id(0, 1), &Advert{Origin: id(x, y), Forwards: true, Links: links})
	}
	table.Flush()
	return table
}

func BenchmarkTreeTo48Nodes(b *testing.B) {
	view := grid().View()
	for b.Loop() {
		view.Trees(view.Order[1:])
	}
}

func BenchmarkPathsOf49Nodes(b *testing.B) {
	table := grid()
	for b.Loop() {
		table.compute()
	}
}
