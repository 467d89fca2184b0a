package domain

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

var rewrite = flag.Bool("rewrite", false, "write what happens into testdata/retry; read the diff")

var start = time.Date(2026, 9, 22, 9, 0, 0, 0, time.UTC)

// TestRetryStories runs the scripts in testdata/retry. A step is any comment
// lines, a command, "----" and the expected output; a blank line ends it.
//
//	new [schedule=5,60] [endless] [chains] [test]   a delivery, numbered 1
//	schedule to=5,60                                the endpoint's schedule changes
//	attempt status=N [took=D] [retry-after=S] [jitter=F] [result=rejection|deferral]
//	abandon, requeue, redeliver [id=N], show [id=N]
//
// An attempt starts when the newest delivery is due.
func TestRetryStories(t *testing.T) {
	files, err := filepath.Glob("testdata/retry/*")
	if err != nil || len(files) == 0 {
		t.Fatal("no stories: ", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) { runScript(t, file) })
	}
}

func runScript(t *testing.T, file string) {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	s, steps := story{t: t}, strings.Split(strings.TrimSpace(string(text)), "\n\n")
	for i, step := range steps {
		input, want, _ := strings.Cut(step, "\n----")
		got := s.run(input[strings.LastIndex(input, "\n")+1:])
		if steps[i] = input + "\n----\n" + got; got != strings.TrimSpace(want) && !*rewrite {
			t.Fatalf("step %d:\n%s\nbut got\n%s", i+1, step, got)
		}
	}
	if *rewrite {
		if err := os.WriteFile(file, []byte(strings.Join(steps, "\n\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

type story struct {
	t      *testing.T
	now    time.Time
	policy RetryPolicy
	chains bool
	// chain holds delivery 1 and its redeliveries.
	chain []Delivery
	args  map[string]string
}

func parsed[T any](s *story, name, fallback string, parse func(string) (T, error)) T {
	v, err := parse(cmp.Or(s.args[name], fallback))
	if err != nil {
		s.t.Fatalf("%s: %v", name, err)
	}
	return v
}

func (s *story) schedule(name string) []int {
	return parsed(s, name, "", func(text string) (waits []int, err error) {
		err = json.Unmarshal([]byte("["+text+"]"), &waits)
		return waits, err
	})
}

func (s *story) has(name string) bool {
	_, ok := s.args[name]
	return ok
}

func (s *story) run(command string) string {
	words := strings.Fields(command)
	s.args = map[string]string{}
	for _, word := range words[1:] {
		name, value, _ := strings.Cut(word, "=")
		s.args[name] = value
	}
	if words[0] == "new" {
		return s.begin()
	}
	last := &s.chain[len(s.chain)-1]
	named := s.chain[parsed(s, "id", last.ID.String(), strconv.Atoi)-1]
	var err error
	switch words[0] {
	case "schedule":
		s.policy.Schedule = s.schedule("to")
	case "attempt":
		*last = s.attempt(*last)
	case "abandon":
		*last = last.Abandon(RetentionEnded, s.now)
	case "requeue":
		*last, err = last.Requeue(s.now)
	case "redeliver":
		var next Delivery
		s.now = s.now.Add(time.Minute)
		if *last, next, err = named.Redeliver(*last, last.ID+1, s.now); err == nil {
			s.chain = append(s.chain, next)
		}
	case "show":
		return s.describe(named)
	default:
		s.t.Fatalf("unknown command %q", command)
	}
	if err != nil {
		return fmt.Sprintf("%s: %v", ErrorCodeOf(err), err)
	}
	return s.describe(s.chain[len(s.chain)-1])
}

func (s *story) begin() string {
	s.now, s.policy, s.chains = start, RetryPolicy{Schedule: s.schedule("schedule"), Unlimited: s.has("endless")}, s.has("chains")
	d := NewDelivery(1, 42, 7, 1, Event{ID: "e", Type: "link.created"}, start)
	if s.has("test") {
		d.Origin = Tested
	}
	s.chain = []Delivery{d}
	return s.describe(d)
}

func (s *story) attempt(d Delivery) Delivery {
	if d.DueAt.After(s.now) {
		s.now = d.DueAt
	}
	r := Response{Status: parsed(s, "status", "", strconv.Atoi), Error: "no answer", Headers: Headers{{"Retry-After", s.args["retry-after"]}}}
	a := Attempt{
		StartedAt: s.now, Duration: parsed(s, "took", "1s", time.ParseDuration),
		Status: r.Status, Outcome: Outcome{Error: r.Error, RetryAfter: r.RetryAfter(s.now)}, Chains: s.chains, Policy: s.policy,
	}
	if r.OK() {
		a.Outcome = Outcome{Result: Success}
	} else if r.Status != 0 {
		a.Outcome.Error = fmt.Sprint("the receiver answered ", r.Status)
	}
	if s.has("result") {
		a.Outcome.Result = map[string]Result{"rejection": Rejection, "deferral": Deferral}[s.args["result"]]
	}
	s.now = s.now.Add(a.Duration)
	return d.Record(a, s.now, parsed(s, "jitter", "0", func(text string) (float64, error) { return strconv.ParseFloat(text, 64) }))
}

func (s *story) describe(d Delivery) string {
	answer := []string{"none", "no_response", "2xx", "3xx", "4xx", "5xx"}[d.ResponseClass()]
	text := fmt.Sprintf("%s id=%d v%d attempts=%d/%d answer=%s", d.Status, d.ID, d.Version, d.Attempts, d.MaxAttempts, answer)
	for _, part := range []struct {
		shown bool
		text  string
	}{
		{d.Status == Pending, fmt.Sprint("in=", max(d.DueAt.Sub(s.now), 0))},
		{d.Status != Pending, fmt.Sprint("after=", d.CompletedAt().Sub(d.CreatedAt))},
		{d.RedeliveryOf != 0, fmt.Sprintf("of=%d root=%d", d.RedeliveryOf, d.ChainRoot())},
		{d.Successor != 0, fmt.Sprint("successor=", d.Successor)},
		{d.EndsRetriedChain(), "retried"},
		{d.DeadLetter(), "dead"},
		{d.LastError != "", "(" + d.LastError + ")"},
	} {
		if part.shown {
			text += " " + part.text
		}
	}
	return text
}
