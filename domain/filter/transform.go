package filter

import (
	"encoding/base64"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/hooklog/hooklog/domain"
)

// MaxBodyBytes is the limit on a transform's result. Any event's data fits, with room to wrap it.
const MaxBodyBytes = 2 * domain.MaxEventBytes

const transformFailed = "the transform failed: "

var (
	errMissingMember = errors.New("it reads a member that this event lacks; guard it with has(data.name), or write data.?name.orValue(0)")
	errBodyTooLarge  = fmt.Errorf("its result is larger than %d KiB", MaxBodyBytes>>10)
)

// Transform returns the JSON of an expression's value for an event, or else why
// there is none. The same arguments always give the same bytes.
func (e *Evaluator) Transform(source string, event *domain.Event) (body []byte, failure string) {
	body, err := e.transform(source, &Subject{Event: event, keepsLargeIntegers: true})
	if err != nil {
		result, _ := Result{}.fail(transformFailed, err) // a nil Budget is never exhausted
		return nil, result.Failure
	}
	return body, ""
}

func (e *Evaluator) transform(source string, s *Subject) ([]byte, error) {
	value, err := e.evaluate(source, s)
	if err != nil {
		return nil, err
	} else if value == nil {
		return nil, errMissingMember
	}
	return appendJSON(nil, value)
}

// ChargeTransform charges s.Budget for running an endpoint's transform now, to
// measure it, and once more for the run before sending, which is the one that
// reports errors. Its only error is ErrBudgetExhausted.
func (e *Evaluator) ChargeTransform(options *domain.DeliveryOptions, s *Subject) error {
	if options.Transform == "" || s.Budget == nil {
		return nil
	}
	spentBefore := s.Budget.Spent
	body, err := e.transform(options.Transform, s)
	if errors.Is(err, errBodyTooLarge) {
		s.Budget.Spent += MaxBodyBytes / decodeBytesPerStep
	}
	repeatSteps := s.Budget.Spent - spentBefore + int64(len(s.Event.Data)+2*len(body))/decodeBytesPerStep
	if errors.Is(err, ErrBudgetExhausted) || !s.Budget.Charge(repeatSteps) {
		return ErrBudgetExhausted
	}
	return nil
}

// largeInteger is an integer outside int64. A transform can pass it on with all its digits.
type largeInteger struct {
	types.Double
	digits string
}

// appendJSON writes an object's members in the order of their names.
func appendJSON(b []byte, value ref.Val) (_ []byte, err error) {
	switch v := value.(type) {
	case largeInteger:
		b = append(b, v.digits...)
	case types.Null:
		b = append(b, "null"...)
	case types.Bool, types.Int, types.Uint:
		b = fmt.Append(b, v.Value())
	case types.Double:
		if math.IsInf(float64(v), 0) || math.IsNaN(float64(v)) {
			return nil, errors.New("its result holds an infinite number or NaN, which JSON cannot represent")
		}
		b = appendDouble(b, float64(v))
	case types.Bytes:
		b = append(base64.StdEncoding.AppendEncode(append(b, '"'), v), '"')
	case types.String, types.Timestamp, types.Duration:
		b, _ = jsontext.AppendQuote(b, v.ConvertToType(types.StringType).(types.String)) // invalid UTF-8 becomes U+FFFD
	case *types.Optional:
		if !v.HasValue() {
			return append(b, "null"...), nil
		}
		return appendJSON(b, v.GetValue())
	case traits.Mapper:
		b, err = appendObject(b, v)
	case traits.Lister:
		b = append(b, '[')
		for it, first := v.Iterator(), true; err == nil && it.HasNext() == types.True; first = false {
			if !first {
				b = append(b, ',')
			}
			b, err = appendJSON(b, it.Next())
		}
		b = append(b, ']')
	default:
		return nil, fmt.Errorf("its result holds a %s, which JSON cannot represent", value.Type().TypeName())
	}
	if err == nil && len(b) > MaxBodyBytes {
		err = errBodyTooLarge
	}
	return b, err
}

// appendDouble uses an exponent only where JavaScript does.
func appendDouble(b []byte, f float64) []byte {
	if abs := math.Abs(f); abs != 0 && (abs < 1e-6 || abs >= 1e21) {
		return strconv.AppendFloat(b, f, 'e', -1, 64)
	}
	return strconv.AppendFloat(b, f, 'f', -1, 64)
}

func appendObject(b []byte, object traits.Mapper) (_ []byte, err error) {
	b = append(b, '{')
	for i, key := range sortKeys(object) {
		name, isString := key.(types.String)
		if !isString {
			return nil, errors.New("its result holds a map whose keys are not all strings")
		} else if i > 0 {
			b = append(b, ',')
		}
		b, _ = jsontext.AppendQuote(b, name)
		if b, err = appendJSON(append(b, ':'), object.Get(key)); err != nil {
			return nil, err
		}
	}
	return append(b, '}'), nil
}

func sortKeys(object traits.Mapper) (keys []ref.Val) {
	for it := object.Iterator(); it.HasNext() == types.True; {
		keys = append(keys, it.Next())
	}
	slices.SortFunc(keys, func(a, b ref.Val) int {
		x, isString := a.(types.String)
		if y, bothStrings := b.(types.String); isString && bothStrings {
			return strings.Compare(string(x), string(y))
		}
		return strings.Compare(types.Format(a), types.Format(b)) // a formatted string starts with a quote, so strings stay together
	})
	return keys
}
