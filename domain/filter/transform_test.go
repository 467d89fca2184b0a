package filter_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/filter"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func newTransformEvent(data string) *domain.Event {
	return &domain.Event{ID: "e-1", Type: "link.created", Time: time.Date(2026, 9, 22, 9, 42, 11, 0, time.UTC), Data: []byte(data)}
}

func TestTransformResults(t *testing.T) {
	var evaluator filter.Evaluator
	const data = `{"slug":"<a \"b\">","id":9007199254740993,"large":[18446744073709551615,-123456789012345678901234567890],"price":19.90,"m":{"c":1,"a":2,"b":3,"e":4,"d":5}}`
	for source, expected := range map[string]string{
		`{'text': type + ': ' + data.slug, 'ref': data.id}`:                     `{"ref":9007199254740993,"text":"link.created: <a \"b\">"}`,
		`[id, timestamp, timestamp(timestamp) + duration('1h')]`:                `["e-1","2026-09-22T09:42:11Z","2026-09-22T10:42:11Z"]`,
		`{'large': data.large, 'next': data.id + 1}`:                            `{"large":[18446744073709551615,-123456789012345678901234567890],"next":9007199254740994}`,
		`[data.price, 1e21, null, true, 1u, b'ab', data.?none, data.?m.a, [] ]`: `[19.9,1e+21,null,true,1,"YWI=",null,2,[]]`,
		`data.m.map(key, key)`:                                                  `["a","b","c","d","e"]`,
		`[1].map(id, id + 1)`:                                                   `[2]`,
		`data.slug.size()`:                                                      `7`,
	} {
		assert.NoError(t, filter.Check(domain.DeliveryOptions{Transform: source}))
		body, failure := evaluator.Transform(source, newTransformEvent(data))
		assert.Equal(t, string(body)+failure, expected, source)
	}
}

func TestATransformTakesDataThatIsNoObject(t *testing.T) {
	body, failure := new(filter.Evaluator).Transform(`{"all": data, "first": dyn(data)[0]}`, newTransformEvent(`[1,2]`))
	assert.Equal(t, string(body)+failure, `{"all":[1,2],"first":1}`)
}

func TestTransformFailuresNameTheCauseAndNoData(t *testing.T) {
	var evaluator filter.Evaluator
	event := newTransformEvent(fmt.Sprintf(`{"text":"secret","long":%q}`, strings.Repeat("x", 200_000)))
	for source, cause := range map[string]string{
		`{'a': data.none}`:                  "lacks",
		`timestamp(data.text)`:              "the transform failed",
		`{1: 2}`:                            "keys",
		`1.0 / 0.0`:                         "infinite",
		`type(1)`:                           "JSON cannot represent",
		`[data.long, data.long, data.long]`: "larger than 512 KiB",
	} {
		body, failure := evaluator.Transform(source, event)
		assert.Contains(t, failure, cause)
		assert.True(t, body == nil && !strings.Contains(failure, "secret"), "%s gave %q and %q", source, body, failure)
	}
	assert.ErrorContains(t, filter.Check(domain.DeliveryOptions{Transform: "{'a':"}), "transform: ")
}

func TestATransformIsChargedByItsWork(t *testing.T) {
	var evaluator filter.Evaluator
	charge := func(items int, limit int64) (int64, error) {
		subject := &filter.Subject{Event: newTransformEvent(`{"a":[` + strings.Repeat("1,", items) + `1]}`), Budget: &filter.Budget{Limit: limit}}
		err := evaluator.ChargeTransform(&domain.DeliveryOptions{Transform: "data.a.map(x, x + 1)"}, subject)
		return subject.Budget.Spent, err
	}
	assert.Must(charge(1, 1<<40)) // compiles it
	small, large := assert.Must(charge(10, 1<<40)), assert.Must(charge(1000, 1<<40))
	assert.True(t, large > 20*small, "charged %d steps for 10 items and %d for 1000", small, large)
	_, err := charge(1000, small)
	assert.Equal(t, err, filter.ErrBudgetExhausted)
}
