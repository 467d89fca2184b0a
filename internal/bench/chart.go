package bench

import (
	"errors"
	"fmt"
	"html"
	"io"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth = 860
	barLeft    = 350
	barRoom    = 370
	barHeight  = 14
	barPitch   = 17
	rowGap     = 9
)

var colours = map[System]string{Hooklog: "#2563eb", Relay: "#9ca3af", Outpost: "#d97706", Svix: "#059669"}

type chartRow struct {
	label string
	bars  []Series
}

// Chart draws delivery rates and latencies as an SVG, from one report or from
// several, such as one for each log.
func Chart(w io.Writer, reports []Report) error {
	c := &canvas{}
	c.panel("Deliveries a second (longer is better)", Deliveries, chartRows(reports, Deliveries))
	c.panel("Publish to arrival, p99 in ms (shorter is better)", P99, chartRows(reports, P99))
	if c.y == 0 {
		return errors.New("the results hold no delivery rate or latency to draw")
	}
	for _, r := range reports {
		c.y += barPitch
		c.text(16, c.y, `font-size="11" fill="#6b7280"`, r.heading())
	}
	_, err := fmt.Fprintf(w, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="sans-serif" font-size="12" fill="#111827">`+"\n<title>Hooklog's benchmark results</title>\n"+
		`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n%s</svg>\n", chartWidth, c.y+16, c.String())
	return err
}

// chartRows draws a paced run by its latency alone, and leaves out a baseline
// that is one of Hooklog's other scenarios, which has its own row.
func chartRows(reports []Report, metric Metric) (rows []chartRow) {
	for _, report := range reports {
		for _, result := range report.Results {
			row := chartRow{label: result.About}
			if len(reports) > 1 {
				row.label += ", " + report.Log
			}
			for _, s := range result.Series {
				_, paced := s.Median[P99]
				if s.Median[metric] > 0 && paced == (metric == P99) && (s.Scenario == result.Scenario || s.System == Relay) {
					row.bars = append(row.bars, s)
				}
			}
			if row.bars != nil {
				rows = append(rows, row)
			}
		}
	}
	return rows
}

type canvas struct {
	strings.Builder
	y int
}

func (c *canvas) text(x, y int, attributes, text string) {
	fmt.Fprintf(c, "<text x=\"%d\" y=\"%d\" %s>%s</text>\n", x, y, attributes, html.EscapeString(text))
}

func (c *canvas) panel(title string, metric Metric, rows []chartRow) {
	if rows == nil {
		return
	}
	var longest float64
	for _, row := range rows {
		for _, s := range row.bars {
			longest = max(longest, s.Median[metric])
		}
	}
	c.text(16, c.y+26, `font-size="14" font-weight="bold"`, title)
	c.y += 40
	for _, row := range rows {
		c.text(barLeft-8, c.y+barHeight-3, `text-anchor="end"`, row.label)
		for _, s := range row.bars {
			width := max(int(barRoom*s.Median[metric]/longest), 1)
			fmt.Fprintf(c, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=%q/>\n", barLeft, c.y, width, barHeight, colours[s.System])
			c.text(barLeft+width+6, c.y+barHeight-3, "", figure(s.Median[metric])+" "+string(s.System))
			c.y += barPitch
		}
		c.y += rowGap
	}
}
