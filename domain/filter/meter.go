package filter

import (
	"errors"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

// The limits of one evaluation grow with the event, so that a single pass always fits.
const (
	// baseSteps allows nested loops over short lists. In addition, every node of
	// the expression may run once for each item that the data could hold.
	baseSteps = 60_000
	// Operands may total baseOperandBytes, plus operandBytesPerByte for each byte of data.
	baseOperandBytes    = 1280 << 10
	operandBytesPerByte = 128

	// sortStepsPerKey is for a loop over a map, whose own order would be random.
	sortStepsPerKey = 4
	// operandBytesPerStep converts operand bytes into a Budget's steps.
	operandBytesPerStep = 8
	// A list item counts as itemBytes, or as deepItemBytes if the call reads inside it.
	itemBytes     = 8
	deepItemBytes = 64
)

// ErrBudgetExhausted means that an evaluation was stopped by its Budget, and has no result.
var ErrBudgetExhausted = errors.New("the routing budget is exhausted")

// Budget measures and limits the work done for a workspace, in steps of about
// 25 ns. A nil Budget is unlimited.
type Budget struct {
	Spent, Limit int64
	// Extend, if set, is called when Spent passes Limit. It may block, and either
	// raises Limit and returns true, or returns false.
	Extend func() bool
}

// Charge adds steps to Spent, and reports whether the work may go ahead.
func (b *Budget) Charge(steps int64) bool {
	if b == nil {
		return true
	}
	b.Spent += steps
	return b.Spent <= b.Limit || (b.Extend != nil && b.Extend())
}

// meter enforces the limits of one evaluation. It is a CEL value only so that
// the instrumented expression can pass it to the charge functions.
type meter struct {
	types.Bool
	budget                      *Budget
	stepsLeft, operandBytesLeft int64
	// err is why the evaluation was stopped.
	err error
}

var errTooCostly = errors.New("it needs too much work for this event; avoid nested loops over long lists, and long patterns on long text")

func (m *meter) charge(steps, operandBytes int64) {
	m.stepsLeft, m.operandBytesLeft = m.stepsLeft-steps, m.operandBytesLeft-operandBytes
	if !m.budget.Charge(steps + operandBytes/operandBytesPerStep) {
		m.err = ErrBudgetExhausted
	} else if m.stepsLeft < 0 || m.operandBytesLeft < 0 {
		m.err = errTooCostly
	}
	if m.err != nil {
		panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded}) // Program.Eval recovers it
	}
}

func meterDeclarations() []cel.EnvOption {
	valueType := cel.TypeParamType("T")
	return []cel.EnvOption{
		cel.Variable(meterVariable, cel.DynType),
		cel.Function(chargeIteration, cel.Overload(chargeIteration, []*cel.Type{cel.DynType, cel.IntType}, cel.BoolType,
			cel.BinaryBinding(func(m, steps ref.Val) ref.Val {
				m.(*meter).charge(int64(steps.(types.Int)), 0)
				return types.True
			}))),
		cel.Function(orderRange, cel.Overload(orderRange, []*cel.Type{cel.DynType, valueType}, valueType,
			cel.BinaryBinding(func(m, value ref.Val) ref.Val {
				object, isMap := value.(traits.Mapper)
				if !isMap {
					return value
				}
				m.(*meter).charge(sortStepsPerKey*int64(object.Size().(types.Int)), 0)
				return types.NewRefValList(types.DefaultTypeAdapter, sortKeys(object))
			}))),
		cel.Function(chargeOperand, cel.Overload(chargeOperand, []*cel.Type{cel.DynType, valueType, cel.IntType, cel.BoolType}, valueType,
			cel.FunctionBinding(func(args ...ref.Val) ref.Val {
				m := args[0].(*meter)
				size := addSize(args[1], args[3] == types.True, 0, m.operandBytesLeft) * int64(args[2].(types.Int))
				m.charge(0, min(size, m.operandBytesLeft+1))
				return args[1]
			}))),
	}
}

// addSize adds a value's size in bytes to sum. It stops counting past limit.
func addSize(value ref.Val, deep bool, sum, limit int64) int64 {
	switch value := value.(type) {
	case types.String:
		return sum + int64(len(value))
	case types.Bytes:
		return sum + int64(len(value))
	case *types.Optional:
		if value.HasValue() {
			return addSize(value.GetValue(), deep, sum, limit)
		}
	case traits.Lister:
		if n, _ := value.Size().(types.Int); !deep {
			return sum + int64(n)*itemBytes
		}
		for it := value.Iterator(); sum <= limit && it.HasNext() == types.True; {
			sum = addSize(it.Next(), true, sum+deepItemBytes, limit)
		}
	case traits.Mapper:
		if !deep {
			break
		}
		for it := value.Iterator(); sum <= limit && it.HasNext() == types.True; {
			key := it.Next()
			sum = addSize(value.Get(key), true, addSize(key, true, sum+deepItemBytes, limit), limit)
		}
	}
	return sum
}
