package filter_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/filter"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func subject(data string) *filter.Subject {
	return &filter.Subject{Event: &domain.Event{Type: "link.created", Data: []byte(data)}}
}

func evaluate(options domain.DeliveryOptions, data string) filter.Result {
	return assert.Must(new(filter.Evaluator).Evaluate(&options, subject(data)))
}

func TestFilters(t *testing.T) {
	big := `{"n":[` + strings.Repeat("1,", 2000) + `1]}`
	largest := `{"n":[` + strings.Repeat("1,", domain.MaxEventBytes/2-8) + `2]}`
	long := `{"text":"` + strings.Repeat("x", domain.MaxEventBytes-20) + `NEEDLE"}`
	for _, c := range []struct {
		filter, data string
		expected     bool
	}{
		{`type == "link.created"`, `{}`, true},
		{`type.startsWith("domain.")`, `{}`, false},
		{`type(data.id) == int`, `{"id":1}`, true},
		{`data.id == 9007199254740993`, `{"id":9007199254740993}`, true},
		{`data.id == 9007199254740993`, `{"id":9007199254740992}`, false},
		{`data.price > 10`, `{"price":10.5}`, true},
		{`"promo" in data.tags`, `{"tags":["a","promo"]}`, true},
		{`data.on`, `{"on":true}`, true},
		{`data.missing == 1`, `{}`, false},
		{`!has(data.missing)`, `{}`, true},
		{`data.n[5] == 1 || data.a.b == 1`, `{"n":[],"a":null}`, false},
		{`data.n.all(a, data.n.all(b, a == b))`, `{"n":[` + strings.Repeat("1,", 30) + `1]}`, true},
		{`data.n.exists(x, x == 2)`, largest, true},
		{`data.n.filter(x, x > 0 && x < 5 && x != data.n[0]) == [2] && 2 in data.n && data.n == data.n`, largest, true},
		{`size(data.n) > 1 && 1 in data.n && "n" in data && data.n == data.n`, big, true},
		{strings.Repeat(`data.id == 1 || `, 60) + `data.id == 2`, `{"id":2}`, true},
		{`data.n.all(x, x > 0)`, `{"n":[` + strings.Repeat("1,", 1000) + `1]}`, true},
		{`data.text.matches("(?i)needle|pin")`, `{"text":"` + strings.Repeat("x", 32<<10) + `Pin"}`, true},
		{`data.text.lowerAscii().contains("needle") && data.text != ""`, long, true},
		{`data.a.replace("-", "").matches("^[a-z]+$") && data.a.split("-").join("+").indexOf("+") == 1`, `{"a":"x-y"}`, true},
		{`data.n.map(x, x * 2).filter(x, x > 2) == [4] && data.?b.orValue(strings.quote(data.a)) == '"x"'`, `{"a":"x","n":[1,2]}`, true},
		{`"%s/%d".format([data.a, data.n]) in ["x/1"] && optional.of(data.a).hasValue()`, `{"a":"x","n":1}`, true},
	} {
		options := domain.DeliveryOptions{Filter: c.filter}
		if err := filter.Check(options); err != nil {
			t.Fatalf("%s: %v", c.filter, err)
		}
		if got := evaluate(options, c.data); got != (filter.Result{Excluded: !c.expected}) {
			t.Errorf("%s on %.40s = %v", c.filter, c.data, got)
		}
	}
}

func TestCheckNamesTheMistake(t *testing.T) {
	for source, expected := range map[string]string{
		`data.id ==`:              "column",
		`payload.id == 1`:         "payload",
		`type`:                    "not true or false",
		`type.matches(data.a)`:    "literals",
		`type.matches("(")`:       "matches",
		strings.Repeat("(", 2000): "longer than",

		"[1]" + strings.Repeat(".map(a,{a:a})", 30) + " == []":         "lists and maps",
		strings.Repeat("[", 200) + strings.Repeat("]", 200) + " == []": "recursion",
	} {
		if err := filter.Check(domain.DeliveryOptions{Filter: source}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%.30s: got %v, expected a mention of %q", source, err, expected)
		}
	}
}

// Each of these is true, and would take seconds or gigabytes to find so.
func TestNoSingleOperationOutrunsTheCostLimit(t *testing.T) {
	data := `{"n":[1],"text":"` + strings.Repeat("x", 200<<10) + `"}`
	grown := func(start, step string) string { return "[" + start + "]" + strings.Repeat(".map(a,"+step+")", 4) }
	wide, sum := "["+strings.Repeat("a,", 110)+"a]", strings.Repeat("(a+a+a+a+a+a+a+a+a+a)+", 9)+"a"
	for _, source := range []string{
		grown("1", wide) + ".all(a, a == a)",
		grown("1", wide) + ".all(a, a in [a] && {1:a} == {1:a})",
		grown("1", wide) + `.all(a, "%s".format([a]) != "")`,
		grown("data.n", sum) + ".all(a, !(2 in a))",
		grown("data.text", sum) + `.all(a, a != "")`,
		`data.text.replace("", "` + strings.Repeat("y", 900) + `") != ""`,
		`!data.text.matches("` + strings.Repeat("x{999}", 100) + `y")`,
	} {
		options := domain.DeliveryOptions{Filter: source}
		if err := filter.Check(options); err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		assert.Contains(t, evaluate(options, data).Failure, "the filter failed", "too much work")
	}
	options := domain.DeliveryOptions{Ordered: true, OrderingKey: grown("1", wide)}
	assert.Contains(t, evaluate(options, data).Failure, "the ordering_key failed", "too much work")
}

func TestOrderKeys(t *testing.T) {
	key := func(source, data string) uint64 {
		return evaluate(domain.DeliveryOptions{Ordered: true, OrderingKey: source}, data).OrderKey
	}
	if key("data.id", `{"id":7}`) != key("data.id", `{"id":"7"}`) || key("data.id", `{"id":7}`) == key("data.id", `{"id":8}`) {
		t.Error("equal ids must share a group, and others must not")
	}
	if pair := "[data.a, data.b]"; key(pair, `{"a":1,"b":2}`) != key(pair, `{"b":2,"a":1}`) || key(pair, `{"a":1,"b":2}`) == key(pair, `{"a":1,"b":3}`) {
		t.Error("a list must work as a key")
	}
	if key("data.id", `{}`) != filter.DefaultOrderKey || evaluate(domain.DeliveryOptions{}, `{}`).OrderKey != 0 {
		t.Error("a missing key shares the default group, and an unordered endpoint has none")
	}
}

func TestAnEvaluationErrorIsAFailureWithoutEventData(t *testing.T) {
	data := `{"text":"private","zero":0,"n":[` + strings.Repeat("1,", 2000) + `1]}`
	for source, expected := range map[string]string{
		`data.text > 1`:                        "type",
		`data.text`:                            "not true or false",
		`1 / data.zero == 1`:                   "division by zero",
		`timestamp(data.text) > timestamp(0)`:  "timestamp",
		`data.n.all(a, data.n.all(b, a == b))`: "too much work",
	} {
		result := evaluate(domain.DeliveryOptions{Filter: source}, data)
		assert.Contains(t, result.Failure, "the filter failed", expected)
		assert.True(t, !result.Excluded && !strings.Contains(result.Failure, "private"), "%s gave %+v", source, result)
	}
}

func TestABudgetStopsOrSuspendsAnEvaluation(t *testing.T) {
	options, s := &domain.DeliveryOptions{Filter: `data.n.all(x, x == 1)`}, subject(`{"n":[`+strings.Repeat("1,", 20_000)+`1]}`)
	s.Budget = &filter.Budget{Limit: 50_000}
	var evaluator filter.Evaluator
	_, err := evaluator.Evaluate(options, s)
	assert.True(t, errors.Is(err, filter.ErrBudgetExhausted) && s.Budget.Spent < 50_100, "got %v after %d steps", err, s.Budget.Spent)

	extensionCount := 0
	s.Budget.Extend = func() bool { s.Budget.Limit += 50_000; extensionCount++; return true }
	assert.Equal(t, assert.Must(evaluator.Evaluate(options, s)), filter.Result{})
	assert.True(t, extensionCount > 1, "the budget was extended %d times", extensionCount)
}

func TestAnyNumberOfFiltersStaysCompiledWhileInUse(t *testing.T) {
	var evaluator filter.Evaluator
	countSteps := func(filterCount int) int64 {
		s := subject(`{}`)
		s.Budget = &filter.Budget{Limit: math.MaxInt64}
		for i := range filterCount {
			assert.Must(evaluator.Evaluate(&domain.DeliveryOptions{Filter: fmt.Sprint("0 < ", 100_000+i)}, s))
		}
		return s.Budget.Spent / int64(filterCount)
	}
	compiling, cached := countSteps(10_100), countSteps(10_100)
	assert.True(t, cached < compiling/100, "%d steps when cached, %d when compiling", cached, compiling)
	evaluator.EvictIdle()
	countSteps(1)
	evaluator.EvictIdle()
	assert.Equal(t, countSteps(1), cached)
	assert.Equal(t, countSteps(2), (cached+compiling)/2)
}
