package main

import (
	"image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
)

const chartWidth, chartHeight = 20 * vg.Centimeter, 10 * vg.Centimeter

// palette gives Eddy's backends the blues. Extra servers get the last two colours.
var palette = []color.RGBA{
	{0x00, 0x4c, 0x99, 0xff}, {0x2f, 0x8f, 0xdd, 0xff}, {0x8f, 0xc7, 0xf0, 0xff},
	{0x80, 0x80, 0x80, 0xff}, {0xe6, 0x9f, 0x00, 0xff}, {0xd5, 0x5e, 0x00, 0xff},
	{0xcc, 0x79, 0xa7, 0xff}, {0x00, 0x9e, 0x73, 0xff}, {0x00, 0xb8, 0xc4, 0xff}, {0x1a, 0x1a, 0x4d, 0xff},
	{0x7a, 0x7a, 0xe6, 0xff}, {0x6a, 0x3d, 0x9a, 0xff}, {0x8c, 0x6d, 0x31, 0xff},
}

// style returns a number for a server's colour and marker that, for a built-in
// one, is the same in every chart.
func (s *section) style(server string) int {
	if i := slices.Index(s.withRole(extra), server); i >= 0 {
		return len(palette) - 2 + i
	}
	return rank(server)
}

func (s *section) colour(server string) color.Color { return palette[s.style(server)%len(palette)] }

// newPlot returns an empty plot in the style that all the charts share.
func newPlot() *plot.Plot {
	p := plot.New()
	p.Title.Padding = 8
	for _, f := range []*font.Font{
		&p.Title.TextStyle.Font, &p.Legend.TextStyle.Font,
		&p.X.Label.TextStyle.Font, &p.Y.Label.TextStyle.Font, &p.X.Tick.Label.Font, &p.Y.Tick.Label.Font,
	} {
		f.Variant = "Sans"
	}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, color.Gray{Y: 0xdd}
	p.Add(grid)
	return p
}

// saveChart draws the workload's own chart, or else the first compared metric.
func (s *section) saveChart(path string) error {
	if s.chart != nil {
		return s.chart(s, path)
	}
	p := newPlot()
	p.Title.Text = s.title
	draw := s.drawLines
	if len(s.points) == 1 {
		draw = s.drawBars
	}
	if err := draw(p, s.compared[0]); err != nil {
		return err
	}
	p.Y.Min, p.Y.Max = 0, p.Y.Max*1.05
	p.Y.Tick.Marker = plot.TickerFunc(groupedTicks)
	return p.Save(chartWidth, chartHeight, path)
}

func groupedTicks(low, high float64) []plot.Tick {
	ticks := plot.DefaultTicks{}.Ticks(low, high)
	for i, tick := range ticks {
		if !tick.IsMinor() && high >= 100 {
			ticks[i].Label = number(tick.Value, 0)
		}
	}
	return ticks
}

// quartiles are medians, with whiskers to the quartiles.
type quartiles struct {
	plotter.XYs
	plotter.YErrors
}

func (q *quartiles) add(x float64, s sample) {
	if len(s) > 0 {
		y := s.median()
		q.XYs = append(q.XYs, plotter.XY{X: x, Y: y})
		q.YErrors = append(q.YErrors, struct{ Low, High float64 }{y - s.quantile(0.25), s.quantile(0.75) - y})
	}
}

func (s *section) drawBars(p *plot.Plot, m metric) error {
	var all quartiles
	for i, server := range s.servers {
		values := s.sample(server, s.points[0], m)
		if len(values) == 0 {
			continue
		}
		bar, err := plotter.NewBarChart(plotter.Values{values.median()}, chartWidth/2/vg.Length(max(len(s.servers), 5)))
		if err != nil {
			return err
		}
		bar.XMin, bar.Color, bar.LineStyle.Width = float64(i), s.colour(server), 0
		p.Add(bar)
		all.add(float64(i), values)
	}
	whiskers, err := plotter.NewYErrorBars(all)
	if err != nil {
		return err
	}
	p.Add(whiskers)
	p.NominalX(s.servers...)
	p.X.Min, p.X.Max = -0.5, float64(len(s.servers))-0.5
	p.Y.Label.Text = m.name + " (median, quartiles)"
	return nil
}

// drawLines plots ratios on a logarithmic axis, as the figures themselves would
// span so many orders of magnitude that the servers could not be told apart.
func (s *section) drawLines(p *plot.Plot, m metric) error {
	relative := s.axis.logarithmic && len(s.withRole(goPeer)) > 0
	for _, server := range s.servers {
		var q quartiles
		for _, at := range s.points {
			if relative {
				q.add(at.x, s.ratios(server, s.bestPeer(at, m), at, m))
			} else {
				q.add(at.x, s.sample(server, at, m))
			}
		}
		if len(q.XYs) == 0 {
			continue
		}
		path, marks, err := plotter.NewLinePoints(q)
		if err != nil {
			return err
		}
		whiskers, err := plotter.NewYErrorBars(q)
		if err != nil {
			return err
		}
		colour := s.colour(server)
		path.Color, marks.Color, whiskers.Color = colour, colour, colour
		path.Width, marks.Shape = 1.5, plotutil.Shape(s.style(server))
		p.Add(path, marks, whiskers)
		p.Legend.Add(server, path, marks)
	}
	p.Y.Label.Text = m.name
	if relative {
		p.Y.Label.Text += " ÷ best Go peer"
	}
	s.drawAxis(p)
	return nil
}

// drawAxis labels the points, and leaves room on the right for the legend.
func (s *section) drawAxis(p *plot.Plot) {
	var ticks plot.ConstantTicks
	for _, at := range s.points {
		ticks = append(ticks, plot.Tick{Value: at.x, Label: at.label})
	}
	first, last := s.points[0].x, s.points[len(s.points)-1].x
	p.X.Label.Text, p.X.Tick.Marker = s.axis.label, ticks
	p.X.Min, p.X.Max = first, last+(last-first)*0.3
	if s.axis.logarithmic {
		p.X.Scale, p.X.Max = plot.LogScale{}, last*20
	}
	p.Legend.Top = true
}
