package gaps

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/weirflow/weir/schemas"
)

func TestNotesFitCommitAndKeepEveryTime(t *testing.T) {
	var l List
	for i := range 200 {
		at := schemas.Timestamp(1_800_000_000_000_000_000 + i)
		l.Add(Gap{Subject: Subject{Poll, strings.Repeat("s", 255), netip.AddrFrom4([4]byte{10, 0, 0, byte(i)})}, From: at, To: at, Offset: int64(i)})
	}
	notes := l.Notes()
	read := Parse(notes)
	read.Update(0, func(Gap) (bool, bool) { return true, false })
	if len(notes) > maxNotes || len(read) != 1 || read[0].From != l[0].From || read[0].To != l[199].To || read[0].Offset != 199 {
		t.Errorf("%d bytes give %+v", len(notes), read)
	}
}

func TestUpdateForgetsWhatNoReplayRepairs(t *testing.T) {
	l := List{
		{Subject: Subject{Kind: Repairable}, From: 1, To: 5},
		{Subject: Subject{Kind: Route}, From: 20, To: 30},
		{Subject: Subject{Kind: Poll}, From: 5, To: 30},
	}
	l.Update(10, func(g Gap) (bool, bool) { return false, g.Kind == Poll })
	if len(l) != 1 || l[0].Kind != Poll || l[0].From != 10 {
		t.Errorf("left are %+v", l)
	}
}
