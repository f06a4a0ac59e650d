package main

import (
	"bytes"
	"math"
	"os"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

const (
	panelHeight = 6 * vg.Centimeter
	// groupWidth is how much of the distance between two points their servers spread over.
	groupWidth = 0.6
	// legendWidth is in the same unit.
	legendWidth = 0.9
)

// savePanels writes an SVG with a panel for each compared metric. It suits points
// that are separate cases, with positive figures that differ by orders of magnitude.
func (s *section) savePanels(path string) error {
	panels := make([][]*plot.Plot, len(s.compared))
	for i, m := range s.compared {
		p := newPlot()
		if err := s.drawGroups(p, m); err != nil {
			return err
		}
		panels[i] = []*plot.Plot{p}
	}
	panels[0][0].Title.Text = s.title
	panels[len(panels)-1][0].X.Label.Text = s.axis.label + " (medians and quartiles over rounds)"

	svg := vgsvg.New(chartWidth, panelHeight*vg.Length(len(panels)))
	for i, row := range plot.Align(panels, draw.Tiles{Rows: len(panels), Cols: 1}, draw.New(svg)) {
		panels[i][0].Draw(row[0])
	}
	var text bytes.Buffer
	if _, err := svg.WriteTo(&text); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o644)
}

// drawGroups puts the servers side by side at each point, on a logarithmic scale.
func (s *section) drawGroups(p *plot.Plot, m metric) error {
	for i, server := range s.servers {
		offset := groupWidth * ((float64(i)+0.5)/float64(len(s.servers)) - 0.5)
		var q quartiles
		for x, at := range s.points {
			q.add(float64(x)+offset, s.sample(server, at, m))
		}
		if len(q.XYs) == 0 {
			continue
		}
		marks, err := plotter.NewScatter(q)
		if err != nil {
			return err
		}
		whiskers, err := plotter.NewYErrorBars(q)
		if err != nil {
			return err
		}
		marks.Color, whiskers.Color = s.colour(server), s.colour(server)
		marks.Shape, marks.Radius = plotutil.Shape(s.style(server)), 3.5
		p.Add(marks, whiskers)
		p.Legend.Add(server, marks)
	}
	p.NominalX(s.labels()...)
	p.X.Min, p.X.Max = -0.5, float64(len(s.points))-0.5+legendWidth
	p.Y.Label.Text, p.Legend.Top = m.name, true
	// Whole powers of ten at both ends give the axis at least two labels.
	p.Y.Min, p.Y.Max = math.Pow(10, math.Floor(math.Log10(p.Y.Min))), math.Pow(10, math.Floor(math.Log10(p.Y.Max))+1)
	p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.TickerFunc(groupedLogTicks)
	return nil
}

func groupedLogTicks(low, high float64) []plot.Tick {
	ticks := plot.LogTicks{}.Ticks(low, high)
	for i, tick := range ticks {
		if !tick.IsMinor() {
			ticks[i].Label = number(tick.Value, 0)
		}
	}
	return ticks
}
