package dashboard

import (
	"fmt"
	"html/template"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/hooklog/hooklog/projections/stats"
)

const chartHours = 24

// outcomes is an endpoint's attempts, hour by hour.
type outcomes struct {
	stats.AttemptTotals
	// Bars fill an SVG of 240 by 40. They hold nothing but numbers and times.
	Bars template.HTML
}

func outcomesOf(hours []stats.AttemptTotals, now time.Time) (o outcomes) {
	var most int64 = 1
	for _, h := range hours {
		o.Add(h)
		most = max(most, h.Succeeded+h.Failed)
	}
	// Even one attempt among thousands shows.
	height := func(n int64) float64 { return max(37*float64(n)/float64(most), 3*float64(min(n, 1))) }
	var b strings.Builder
	for i, h := range hours {
		good, bad := height(h.Succeeded), height(h.Failed)
		if good+bad == 0 {
			fmt.Fprintf(&b, `<rect class="none" x="%d" y="38" width="8" height="2"/>`, 10*i+1)
			continue
		}
		hour := now.UTC().Add(time.Duration(i+1-len(hours)) * time.Hour).Hour()
		fmt.Fprintf(&b, `<g><title>%02d:00 UTC: %s succeeded, %s failed</title>`, hour, count(h.Succeeded), count(h.Failed))
		fmt.Fprintf(&b, `<rect class="good" x="%d" y="%.1f" width="8" height="%.1f"/>`, 10*i+1, 40-good, good)
		fmt.Fprintf(&b, `<rect class="bad" x="%d" y="%.1f" width="8" height="%.1f"/></g>`, 10*i+1, 40-good-bad, bad)
	}
	o.Bars = template.HTML(b.String())
	return o
}

func (o outcomes) Attempts() int64 { return o.Succeeded + o.Failed }

// Rate rounds down, so that 100% means no failure at all.
func (o outcomes) Rate() string {
	return strconv.FormatFloat(float64(1000*o.Succeeded/o.Attempts())/10, 'f', -1, 64) + "%"
}

func (o outcomes) MeanMS() int64 { return o.Duration.Milliseconds() / o.Attempts() }

// lineChart fills an SVG of 600 by 100.
type lineChart struct {
	Title, Unit, Top, Middle, Span string
	Lines                          []line
}

type line struct {
	Label, Class       string
	value              func(sample) float64
	Path, Dots, Latest string
}

func systemCharts(samples []sample) []lineChart {
	return []lineChart{
		plot("Throughput", "a second", samples,
			line{Label: "Events", Class: "accent", value: func(s sample) float64 { return s.events }},
			line{Label: "Delivered", Class: "good", value: func(s sample) float64 { return s.delivered }},
			line{Label: "Failed attempts", Class: "bad", value: func(s sample) float64 { return s.failed }}),
		plot("Latency", "mean, in ms", samples,
			line{Label: "Routed to delivered", Class: "accent", value: func(s sample) float64 { return s.latency }},
			line{Label: "Receivers’ response", Class: "warn", value: func(s sample) float64 { return s.response }}),
		plot("Backlog", "deliveries", samples, line{Label: "Waiting", Class: "accent", value: func(s sample) float64 { return s.backlog }}),
		plot("Lag", "log offsets", samples, line{Label: "Not yet routed", Class: "accent", value: func(s sample) float64 { return s.lag }}),
	}
}

// plot widens from five minutes to an hour as the samples come in.
func plot(title, unit string, samples []sample, lines ...line) lineChart {
	const step = 5 * time.Minute
	span := max(time.Duration(len(samples))*sampleEvery+step-1, step).Truncate(step)
	highest := 2.0
	for _, l := range lines {
		for _, s := range samples {
			if v := l.value(s); v > highest {
				highest = v
			}
		}
	}
	magnitude := 2 * math.Pow(10, math.Floor(math.Log10(highest/2)))
	top := math.Ceil(highest/magnitude) * magnitude
	for i := range lines {
		lines[i].draw(samples, span, top)
	}
	return lineChart{title, unit, figure(top), figure(top / 2), seconds(int(span.Seconds())), lines}
}

// draw breaks the line where a value is not known, and ends each stretch with a dot.
func (l *line) draw(samples []sample, span time.Duration, top float64) {
	var path, dots strings.Builder
	move := "M"
	l.Latest = figure(math.NaN())
	for i, s := range samples {
		v, age := l.value(s), samples[len(samples)-1].at.Sub(s.at)
		if l.Latest = figure(v); math.IsNaN(v) || age > span {
			move = "M"
			continue
		}
		point := fmt.Sprintf("%.1f %.1f", 600*(1-age.Seconds()/span.Seconds()), 100*(1-v/top))
		path.WriteString(move + point)
		if move = "L"; i == len(samples)-1 || math.IsNaN(l.value(samples[i+1])) {
			dots.WriteString("M" + point + "h0")
		}
	}
	l.Path, l.Dots = path.String(), dots.String()
}

func figure(v float64) string {
	switch {
	case math.IsNaN(v):
		return "–"
	case v < 10:
		return strconv.FormatFloat(math.Round(10*v)/10, 'f', -1, 64)
	}
	return count(int64(math.Round(v)))
}
