package filter

import (
	"fmt"
	"slices"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// CEL's own cost tracking has one limit for all events, cannot be suspended,
// and charges for a call only after it has returned, which can take minutes or
// all memory. So the syntax tree is instrumented with calls to a meter: one for
// each loop iteration, and one for each operand before its call runs.
const (
	meterVariable = "@meter"
	// chargeIteration(meter, steps) returns true.
	chargeIteration = "@iteration"
	// chargeOperand(meter, value, passes, deep) returns value.
	chargeOperand = "@operand"
	// orderRange(meter, value) returns a map's keys in order, and a list as it is.
	orderRange = "@range"
)

var (
	// These take the same time whatever their operands hold.
	constantTime = []string{
		operators.LogicalAnd, operators.LogicalOr, operators.LogicalNot, operators.Conditional, operators.NotStrictlyFalse,
		operators.Index, operators.OptIndex, operators.OptSelect, "or", "orValue",
	}
	// These take time, or make text, by the product of their operands' sizes.
	multiplying = []string{"matches", "replace", "join", "indexOf", "lastIndexOf"}
	// These look like variables: a loop's result so far, and two namespaces.
	notOperands = []string{"@result", "strings", "optional"}
)

func addMetering(parsed *cel.Ast) (err error) {
	factory, lastID := ast.NewExprFactory(), ast.MaxID(parsed.NativeRep())
	id := func() int64 { lastID++; return lastID }
	callMeter := func(function string, args ...ast.Expr) ast.Expr {
		return factory.NewCall(id(), function, slices.Insert(args, 0, factory.NewIdent(id(), meterVariable))...)
	}
	ast.PostOrderVisit(parsed.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() == ast.ComprehensionKind {
			loop := e.AsComprehension()
			steps := factory.NewLiteral(id(), types.Int(countNodes(loop.LoopCondition())+countNodes(loop.LoopStep())))
			condition := factory.NewCall(id(), operators.LogicalAnd, callMeter(chargeIteration, steps), loop.LoopCondition())
			e.SetKindCase(factory.NewComprehensionTwoVar(e.ID(), callMeter(orderRange, loop.IterRange()), loop.IterVar(), loop.IterVar2(),
				loop.AccuVar(), loop.AccuInit(), condition, loop.LoopStep(), loop.Result()))
		}
		if e.Kind() != ast.CallKind || err != nil {
			return
		}
		call := e.AsCall()
		name, operands := call.FunctionName(), slices.Clone(call.Args())
		if call.IsMemberFunction() {
			operands = slices.Insert(operands, 0, call.Target())
		}
		var passes int
		var deep bool
		if passes, deep, err = countPasses(name, operands); passes == 0 {
			return
		}
		for i, o := range operands {
			if !isConstant(o) && (o.Kind() != ast.IdentKind || !slices.Contains(notOperands, o.AsIdent())) {
				operands[i] = callMeter(chargeOperand, o, factory.NewLiteral(id(), types.Int(passes)), factory.NewLiteral(id(), types.Bool(deep)))
			}
		}
		if call.IsMemberFunction() {
			e.SetKindCase(factory.NewMemberCall(e.ID(), name, operands[0], operands[1:]...))
		} else {
			e.SetKindCase(factory.NewCall(e.ID(), name, operands...))
		}
	}))
	return err
}

func countNodes(e ast.Expr) (count int64) {
	ast.PostOrderVisit(e, ast.NewExprVisitor(func(ast.Expr) { count++ }))
	return count
}

// countPasses returns how many times a call may traverse its operands, and whether
// it reads inside their items.
func countPasses(name string, operands []ast.Expr) (passes int, deep bool, err error) {
	switch compares := name == operators.Equals || name == operators.NotEquals; {
	case slices.Contains(constantTime, name), compares && slices.ContainsFunc(operands, isConstant):
		return 0, false, nil
	case len(operands) == 0 || !slices.Contains(multiplying, name):
		return 1, compares || name == "format" || name == operators.In && !isConstant(operands[0]), nil
	}
	if isConstant(operands[0]) {
		return 0, false, fmt.Errorf("%s must be applied to a part of the event, not to a literal", name)
	}
	passes = 1
	for _, o := range operands[1:] {
		if o.Kind() != ast.LiteralKind {
			return 0, false, fmt.Errorf("the arguments of %s must be literals", name)
		}
		text, _ := o.AsLiteral().(types.String)
		size := len(text)
		if name == "matches" {
			size, _ = types.RegexProgramSize(string(text)) // the checker reports a bad pattern
		}
		passes += size
	}
	return passes, name == "join", nil
}

// CEL's checker expands types, which takes cubic time in their depth, and
// each map made of another can double a type's size.
const (
	maxDepth      = 32
	maxContainers = 16
)

// checkContainers counts what can make a type out of another. Each map() and
// filter() has two lists within.
func checkContainers(parsed *cel.Ast) error {
	notLiteral := func(e ast.Expr) bool { return e.Kind() != ast.LiteralKind }
	containers := ast.MatchDescendants(ast.NavigateAST(parsed.NativeRep()), func(e ast.NavigableExpr) bool {
		switch e.Kind() {
		case ast.ListKind:
			return e.AsList().Size() == 0 || slices.ContainsFunc(e.AsList().Elements(), notLiteral)
		case ast.CallKind:
			return e.AsCall().FunctionName() == "type" && slices.ContainsFunc(e.AsCall().Args(), func(arg ast.Expr) bool { return arg.Kind() == ast.CallKind })
		}
		return e.Kind() == ast.MapKind
	})
	if len(containers) > maxContainers {
		return fmt.Errorf("it builds more than %d lists and maps", maxContainers)
	}
	return nil
}

// isConstant reports whether e is a literal or a list of them, and so no larger than the expression.
func isConstant(e ast.Expr) bool {
	if e.Kind() == ast.ListKind {
		return !slices.ContainsFunc(e.AsList().Elements(), func(item ast.Expr) bool { return !isConstant(item) })
	}
	return e.Kind() == ast.LiteralKind
}
