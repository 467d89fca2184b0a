package filter

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/hooklog/hooklog/domain"
)

// DefaultOrderKey is the ordering group of an ordered endpoint's events that have no key.
const DefaultOrderKey uint64 = 1

// What a Budget is charged besides the steps of an expression.
const (
	evaluationSteps     = 10
	compileSteps        = 2000
	compileStepsPerByte = 100
	// decodeBytesPerStep is for the first use of an event's data.
	decodeBytesPerStep = 2
)

// Evaluator caches compiled expressions. Its size follows the expressions in
// use, and has no fixed limit. The zero value is ready for concurrent use.
type Evaluator struct {
	// programs maps a source to its *cacheEntry.
	programs sync.Map
}

type cacheEntry struct {
	program
	err  error
	idle atomic.Bool
}

// EvictIdle drops the expressions that have not been evaluated since its previous call.
func (e *Evaluator) EvictIdle() {
	e.programs.Range(func(source, entry any) bool {
		if entry.(*cacheEntry).idle.Swap(true) {
			e.programs.Delete(source)
		}
		return true
	})
}

func (e *Evaluator) getProgram(source string, budget *Budget) (program, error) {
	cached, found := e.programs.Load(source)
	if !found {
		if !budget.Charge(compileSteps + compileStepsPerByte*int64(len(source))) {
			return program{}, ErrBudgetExhausted
		}
		entry := &cacheEntry{}
		entry.program, entry.err = compile(source)
		cached, _ = e.programs.LoadOrStore(source, entry)
	}
	entry := cached.(*cacheEntry)
	if entry.idle.Load() {
		entry.idle.Store(false)
	}
	return entry.program, entry.err
}

// Subject is an event that expressions are evaluated on. Its data is decoded
// once, and only if an expression reads it.
type Subject struct {
	Event *domain.Event
	// Budget is charged for every evaluation.
	Budget *Budget

	data  any
	meter meter
	// keepsLargeIntegers decodes an integer outside int64 as a largeInteger, not as a double.
	keepsLargeIntegers bool
}

// ResolveName implements cel.Activation.
func (s *Subject) ResolveName(name string) (any, bool) {
	switch {
	case name == meterVariable:
		return &s.meter, true
	case name == eventType:
		return s.Event.Type, true
	case name == "id":
		return s.Event.ID, true
	case name == "timestamp":
		return s.Event.Time.UTC().Format(time.RFC3339Nano), true
	case name == "data" && s.data == nil:
		steps := int64(len(s.Event.Data) / decodeBytesPerStep)
		s.meter.stepsLeft += steps // decoding counts against the budget only
		s.meter.charge(steps, 0)
		s.data = decodeData(s.Event.Data, s.keepsLargeIntegers)
	}
	return s.data, name == "data"
}

// Parent implements cel.Activation.
func (s *Subject) Parent() cel.Activation { return nil }

// evaluate returns a nil value and no error if the expression reads a member that the event lacks.
func (e *Evaluator) evaluate(source string, s *Subject) (ref.Val, error) {
	p, err := e.getProgram(source, s.Budget)
	if err != nil {
		return nil, err
	}
	if !s.Budget.Charge(evaluationSteps + p.nodeCount) {
		return nil, ErrBudgetExhausted
	}
	size := int64(len(s.Event.Data))
	s.meter = meter{budget: s.Budget, stepsLeft: baseSteps + p.nodeCount*size/2, operandBytesLeft: baseOperandBytes + operandBytesPerByte*size}
	value, _, err := p.Eval(s)
	if err == nil {
		return value, nil
	}
	// CEL does not export the type of these errors.
	if text := err.Error(); s.meter.err == nil && (strings.HasPrefix(text, "no such key") || strings.HasPrefix(text, "index out of bounds")) {
		return nil, nil
	}
	return nil, cmp.Or(s.meter.err, err)
}

// Result is what an endpoint's expressions decide about an event.
type Result struct {
	// Excluded is set if the filter is false, or reads a missing member.
	Excluded bool
	// OrderKey is the delivery's ordering group, or 0 for none.
	OrderKey uint64
	// Failure, unless empty, is the error of an expression. The delivery fails with it.
	Failure string
}

// Evaluate applies an endpoint's filter and ordering key. Its only error is ErrBudgetExhausted.
func (e *Evaluator) Evaluate(options *domain.DeliveryOptions, s *Subject) (result Result, err error) {
	if options.Ordered {
		result.OrderKey = DefaultOrderKey
	}
	if options.Filter != "" {
		value, err := e.evaluate(options.Filter, s)
		if err == nil && value != nil && value.Type() != types.BoolType {
			err = fmt.Errorf("it gives a %s, not true or false", value.Type().TypeName())
		}
		if err != nil {
			return result.fail(filterFailed, err)
		} else if value != types.True {
			return Result{Excluded: true}, nil
		}
	}
	if options.Ordered && options.OrderingKey != "" {
		value, err := e.evaluate(options.OrderingKey, s)
		if err == nil && value != nil {
			result.OrderKey, err = hashOrderKey(value, s)
		}
		if err != nil {
			return result.fail(orderingKeyFailed, err)
		}
	}
	return result, nil
}

func hashOrderKey(value ref.Val, s *Subject) (uint64, error) {
	size := addSize(value, true, 0, s.meter.operandBytesLeft)
	if size > s.meter.operandBytesLeft {
		return DefaultOrderKey, errTooCostly
	} else if !s.Budget.Charge(size / operandBytesPerStep) {
		return DefaultOrderKey, ErrBudgetExhausted
	}
	hash := fnv.New64a()
	if text, ok := value.ConvertToType(types.StringType).(types.String); ok {
		hash.Write([]byte(text)) // so that 7 and "7" are one key
	} else {
		hash.Write([]byte(types.Format(value)))
	}
	return max(hash.Sum64(), DefaultOrderKey), nil
}

const (
	filterFailed      = "the filter failed: "
	orderingKeyFailed = "the ordering_key failed: "
	maxFailureBytes   = 200
)

// quotedText matches event data in CEL's errors, which must not outlive the event's erasure.
var quotedText = regexp.MustCompile(`(?s)["'].*`)

func (r Result) fail(prefix string, err error) (Result, error) {
	if errors.Is(err, ErrBudgetExhausted) {
		return Result{}, err
	}
	text := strings.TrimSpace(quotedText.ReplaceAllString(err.Error(), ""))
	if strings.HasPrefix(text, "no such overload") {
		text = "a member of data has a type that its operator or function does not accept (no such overload)"
	}
	r.Failure = prefix + strings.ToValidUTF8(text[:min(len(text), maxFailureBytes)], "")
	return r, nil
}

// CheckRetry returns a domain.Conflict if d failed in one of its endpoint's
// expressions, and the present expressions do not let the event through.
// s must have a budget that cannot be exhausted.
func (e *Evaluator) CheckRetry(options *domain.DeliveryOptions, d *domain.Delivery, s *Subject) error {
	if !FailedInExpression(d) {
		return nil
	}
	switch result, _ := e.Evaluate(options, s); {
	case result.Excluded:
		return domain.NewError(domain.Conflict, "the webhook's filter now excludes this event, so there is nothing to send")
	case result.Failure != "":
		return domain.NewError(domain.Conflict, "%s; correct it, then retry", result.Failure)
	}
	return nil
}

// FailedInExpression reports whether d failed with a Result.Failure, and so was never sent.
func FailedInExpression(d *domain.Delivery) bool {
	return d.Status == domain.Failed && d.Attempts == 0 && (strings.HasPrefix(d.LastError, filterFailed) || strings.HasPrefix(d.LastError, orderingKeyFailed))
}
