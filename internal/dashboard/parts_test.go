package dashboard

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestTheSamplesAreThoseOfTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/receivers.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, list := range sampleFiles {
		for _, file := range list {
			if !strings.Contains(string(manual), "\n"+string(embedded("samples/"+file.Value+".txt"))+"```\n") {
				t.Errorf("samples/%s.txt differs from its block in docs/receivers.md", file.Value)
			}
		}
	}
}

func TestBadSettingsNameTheirFlag(t *testing.T) {
	large := filepath.Join(t.TempDir(), "large.png")
	if err := os.WriteFile(large, make([]byte, maxLogoBytes+1), 0o600); err != nil {
		t.Fatal(err)
	}
	for flag, configs := range map[string][]Config{
		"--dashboard-color":        {{Color: "red"}, {Color: "#fff;}body{display:none"}},
		"--dashboard-logo":         {{Logo: "logo.html"}, {Logo: "missing.png"}, {Logo: large}},
		"--dashboard-embed-origin": {{EmbedOrigins: []string{"*"}}, {EmbedOrigins: []string{"https://a.example/path"}}, {EmbedOrigins: []string{"https://a.example; script-src *"}}},
	} {
		for _, c := range configs {
			if _, err := New(c, nil, nil, nil); err == nil || !strings.HasPrefix(err.Error(), flag) {
				t.Errorf("%+v: got %v", c, err)
			}
		}
	}
}

func TestTheChartsKeepAnHourAndShowGaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var h history
		start := time.Now()
		sampleActivity := func(context.Context) (service.Activity, bool) {
			if time.Since(start) > sampleEvery {
				return service.Activity{}, true
			}
			return service.Activity{Events: 50, Delivered: 20, ResponseTime: 20 * 7 * time.Millisecond}, true
		}
		go h.run(t.Context(), sampleActivity, func(context.Context) ([]api.PartitionStatus, error) {
			if time.Since(start) > 30*time.Second && time.Since(start) < 2*time.Minute {
				return nil, errors.New("the brokers are down")
			}
			return []api.PartitionStatus{{Pending: 1200, Lag: 3}, {Pending: 34}}, nil
		})
		time.Sleep(sampleEvery + time.Second)
		if s := h.recent()[0]; s.events != 5 || s.delivered != 2 || s.response != 7 || !math.IsNaN(s.latency) || s.backlog != 1234 || s.lag != 3 {
			t.Errorf("the first sample is %+v", s)
		}
		time.Sleep(4 * time.Minute)
		backlog := systemCharts(h.recent())[2]
		if l := backlog.Lines[0]; strings.Count(l.Path, "M") != 2 || l.Latest != "1,234" || backlog.Top != "1,400" || backlog.Span != "5 min" {
			t.Errorf("the backlog's chart is %+v", backlog)
		}
		time.Sleep(2 * time.Hour)
		if samples := h.recent(); len(samples) != samplesKept || systemCharts(samples)[0].Span != "1 h" {
			t.Errorf("after two hours there are %d samples", len(samples))
		}
	})
}
