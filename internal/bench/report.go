package bench

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
)

// Report is everything that one benchmark measured.
type Report struct {
	Machine    string   `json:"machine"`
	Log        string   `json:"log"`
	EventBytes int      `json:"event_bytes"`
	Runs       int      `json:"runs"`
	Full       bool     `json:"full"`
	Results    []Result `json:"results"`
}

// Result is one scenario's part of a Report.
type Result struct {
	Scenario string `json:"scenario"`
	About    string `json:"about"`
	// Series starts with the subject; its baseline, if any, comes second.
	Series   []Series  `json:"series,omitempty"`
	Verdicts []Verdict `json:"verdicts,omitempty"`
	Error    string    `json:"error,omitempty"`
}

// Series is one system's runs of one scenario.
type Series struct {
	System   System    `json:"system"`
	Scenario string    `json:"scenario"`
	Median   Metrics   `json:"median"`
	Runs     []Metrics `json:"runs"`
}

// Verdict sets a figure beside its goal.
type Verdict struct {
	Metric Metric `json:"metric"`
	// Versus says how Value relates to a baseline; without it Value is the metric itself.
	Versus string  `json:"versus,omitempty"`
	Value  float64 `json:"value"`
	// Bound is 0 where there is no goal.
	Bound  float64 `json:"bound,omitempty"`
	AtMost bool    `json:"at_most,omitempty"`
	Met    bool    `json:"met,omitempty"`
}

func (s *Series) add(c contender, m Metrics) {
	s.System, s.Scenario, s.Runs, s.Median = c.system, c.scenario.Name, append(s.Runs, m), Metrics{}
	values := map[Metric][]float64{}
	for _, run := range s.Runs {
		for metric, value := range run {
			values[metric] = append(values[metric], value)
		}
	}
	for metric := range values {
		s.Median[metric] = median(values[metric])
	}
}

func (s Series) label() string { return string(s.System) + " " + s.Scenario }

// judge compares run with run and takes the median of that. A goal whose metric
// was not measured, as memory is not without /proc, gets no verdict.
func (r *Result) judge(goals []Goal, kafka bool) {
	for _, goal := range goals {
		v := Verdict{Metric: goal.Metric, Bound: goal.Embedded, AtMost: goal.AtMost}
		if kafka {
			v.Bound = goal.Kafka
		}
		var values []float64
		for i, run := range r.Series[0].Runs {
			value, measured := run[goal.Metric]
			switch {
			case !measured:
				continue
			case goal.Baseline.Subtract:
				value, v.Versus = value-r.Series[1].Runs[i][goal.Metric], "above "+r.Series[1].label()
			case goal.Baseline.Scenario != "":
				value, v.Versus = value/r.Series[1].Runs[i][goal.Metric], "times "+r.Series[1].label()
			}
			values = append(values, value)
		}
		if values != nil {
			v.Value = median(values)
			v.Met = v.Bound != 0 && (v.AtMost && v.Value <= v.Bound || !v.AtMost && v.Value >= v.Bound)
			r.Verdicts = append(r.Verdicts, v)
		}
	}
}

func (r Report) heading() string {
	length := "short"
	if r.Full {
		length = "full"
	}
	return fmt.Sprintf("%s log, %d-byte events, median of %d, %s runs; %s", r.Log, r.EventBytes, r.Runs, length, r.Machine)
}

func (r Result) write(w io.Writer) {
	fmt.Fprintf(w, "\n%s: %s\n", r.Scenario, r.About)
	if r.Error != "" {
		fmt.Fprintf(w, "  FAILED: %s\n", r.Error)
		return
	}
	metrics := Metrics{}
	fmt.Fprintf(w, "  %-22s", "")
	for _, s := range r.Series {
		maps.Copy(metrics, s.Median)
		fmt.Fprintf(w, " %26s", s.label())
	}
	for _, metric := range slices.Sorted(maps.Keys(metrics)) {
		fmt.Fprintf(w, "\n  %-22s", metric)
		for _, s := range r.Series {
			cell := "-"
			if value, measured := s.Median[metric]; measured {
				cell = figure(value)
			}
			fmt.Fprintf(w, " %26s", cell)
		}
	}
	fmt.Fprintln(w)
	for _, v := range r.Verdicts {
		fmt.Fprintf(w, "  => %s\n", v)
	}
}

func (v Verdict) String() string {
	text := string(v.Metric) + " " + figure(v.Value)
	if v.Versus != "" {
		text += " " + v.Versus
	}
	if v.Bound == 0 {
		return text
	}
	side, outcome := "at least", "MISSED"
	if v.AtMost {
		side = "at most"
	}
	if v.Met {
		outcome = "met"
	}
	return fmt.Sprintf("%s (goal: %s %s, %s)", text, side, figure(v.Bound), outcome)
}

// figure gives three significant digits, or every digit before the point.
func figure(value float64) string {
	if math.Abs(value) >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}
