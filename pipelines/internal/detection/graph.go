package detection

import (
	"math"
	"slices"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/schemas"
)

const graphPoints = 120 // at most

// graph is an attack's rates over its whole length. Its step doubles as that grows.
type graph struct {
	start, step int64
	points      []graphPoint // of the seconds before settled
	settled     int64
	recent      timeline // which later flows may still add to
	recentFrom  int64
}

type graphPoint struct {
	sum     rates
	seconds float64
}

func newGraph(start int64) graph { return graph{start: start, step: 1, settled: start} }

func resumeGraph(stored attack.Graph, now int64) graph {
	g := graph{start: stored.Start.Unix(), step: int64(max(stored.StepSeconds, 1)), settled: now}
	for i := range min(len(stored.PPS), len(stored.BPS)) {
		var p graphPoint
		if stored.PPS[i] >= 0 {
			p = graphPoint{rates{float64(stored.PPS[i]), float64(stored.BPS[i])}.times(float64(g.step)), float64(g.step)}
		}
		g.points = append(g.points, p)
	}
	return g
}

// take replaces the recent seconds with a timeline that starts at a second.
func (g *graph) take(t *timeline, from int64) {
	g.settle(from)
	g.recent, g.recentFrom = *t, from
}

// settle moves the recent seconds before one into the points.
func (g *graph) settle(before int64) {
	for second := max(g.settled, g.recentFrom, g.start); second < min(before, g.recentFrom+span); second++ {
		for (second-g.start)/g.step >= graphPoints {
			g.halve()
		}
		i := int((second - g.start) / g.step)
		g.points = append(g.points, make([]graphPoint, max(i+1-len(g.points), 0))...)
		g.points[i] = graphPoint{g.points[i].sum.plus(g.recent[second-g.recentFrom]), g.points[i].seconds + 1}
	}
	g.settled = max(g.settled, before)
}

func (g *graph) halve() {
	joined := make([]graphPoint, (len(g.points)+1)/2)
	for i, p := range g.points {
		joined[i/2] = graphPoint{joined[i/2].sum.plus(p.sum), joined[i/2].seconds + p.seconds}
	}
	g.points, g.step = joined, 2*g.step
}

// until returns the graph up to a last second.
func (g graph) until(last int64) attack.Graph {
	g.points = slices.Clone(g.points)
	g.settle(last + 1)
	stored := attack.Graph{Start: secondTime(g.start).Time().UTC(), StepSeconds: int(g.step)}
	for _, p := range g.points[:min(len(g.points), int(max(last-g.start, 0)/g.step)+1)] {
		mean := rates{-1, -1}
		if p.seconds > 0 {
			mean = p.sum.times(1 / p.seconds)
		}
		stored.PPS, stored.BPS = append(stored.PPS, float32(math.Round(mean.pps))), append(stored.BPS, float32(math.Round(mean.bps)))
	}
	return stored
}

func secondTime(second int64) schemas.Timestamp { return schemas.Timestamp(second * 1e9) }
