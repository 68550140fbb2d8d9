package rib_test

import (
	"bytes"
	"fmt"
	"image/color"
	"os"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

var gridColors = []color.RGBA{{0, 114, 178, 255}, {120, 120, 120, 255}, {213, 94, 0, 255}}

func plotGrid(path string, cells map[cellKey]cell) error {
	panels := make([][]*plot.Plot, 2)
	for _, readers := range gridReaders {
		panels[0] = append(panels[0], panel("Lookup", readers, cells, func(c cell) latency { return c.read }))
		panels[1] = append(panels[1], panel("Update", readers, cells, func(c cell) latency { return c.write }))
	}
	for _, row := range panels {
		for _, p := range row {
			row[0].Y.Min, row[0].Y.Max = min(row[0].Y.Min, p.Y.Min), max(row[0].Y.Max, p.Y.Max)
		}
		for _, p := range row {
			p.Y.Min, p.Y.Max = row[0].Y.Min, row[0].Y.Max
		}
	}
	image := vgsvg.New(11*vg.Inch, 7*vg.Inch)
	page := draw.New(image)
	page.SetColor(color.White)
	page.Fill(page.Path())
	const pad = vg.Inch / 8
	tiles := draw.Tiles{Rows: 2, Cols: len(gridReaders), PadX: pad, PadY: pad, PadTop: pad, PadBottom: pad, PadLeft: pad, PadRight: pad}
	for i, row := range plot.Align(panels, tiles, page) {
		for j, canvas := range row {
			panels[i][j].Draw(canvas)
		}
	}
	var svg bytes.Buffer
	must(image.WriteTo(&svg))
	return os.WriteFile(path, svg.Bytes(), 0o644)
}

func panel(what string, readers int, cells map[cellKey]cell, of func(cell) latency) *plot.Plot {
	p := plot.New()
	p.Title.Text = fmt.Sprintf("%s, readers: %d", what, readers)
	p.X.Label.Text, p.Y.Label.Text = "writers", "ns (solid: mean, dashed: p99)"
	p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.LogTicks{Prec: -1}
	p.Legend.Top, p.Legend.Left = true, true
	var ticks plot.ConstantTicks
	for x, writers := range gridWriters {
		ticks = append(ticks, plot.Tick{Value: float64(x), Label: strconv.Itoa(writers)})
	}
	p.X.Tick.Marker = ticks
	for s, name := range gridNames {
		var means, tails plotter.XYs
		for x, writers := range gridWriters {
			if l := of(cells[cellKey{s, writers, readers}]); l.mean > 0 {
				means, tails = append(means, plotter.XY{X: float64(x), Y: l.mean}), append(tails, plotter.XY{X: float64(x), Y: l.p99})
			}
		}
		mean, tail := must(plotter.NewLine(means)), must(plotter.NewLine(tails))
		mean.Color, mean.Width = gridColors[s], 1.5
		tail.Color, tail.Dashes = gridColors[s], []vg.Length{4, 3}
		p.Add(mean, tail)
		if readers == gridReaders[0] {
			p.Legend.Add(name, mean)
		}
	}
	return p
}
