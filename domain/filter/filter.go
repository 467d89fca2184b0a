// Package filter evaluates the CEL expressions of filters, ordering keys and transforms.
package filter

import (
	"fmt"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/ext"

	"github.com/hooklog/hooklog/domain"
)

// MaxLength is the limit on an expression's source, in bytes.
const MaxLength = 1024

// eventType is the variable behind "type", which CEL's own type() has taken.
const eventType = "event.type"

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(append(meterDeclarations(),
		cel.Variable(eventType, cel.StringType),
		cel.Variable("id", cel.StringType),
		cel.Variable("timestamp", cel.StringType),
		cel.Variable("data", cel.MapType(cel.StringType, cel.DynType)),
		cel.CrossTypeNumericComparisons(true),
		cel.OptionalTypes(),
		cel.ParserRecursionLimit(maxDepth),
		cel.ASTValidators(cel.ValidateRegexLiterals()),
		ext.Strings(ext.StringsVersion(4), ext.StringsMaxPrecision(100)), // version 5 only adds cost estimates
	)...)
})

// program is a compiled expression.
type program struct {
	cel.Program
	resultType *cel.Type
	// nodeCount is the size of the expression's syntax tree.
	nodeCount int64
}

func compile(source string) (program, error) {
	if len(source) > MaxLength {
		return program{}, fmt.Errorf("it is longer than %d bytes", MaxLength)
	}
	env, err := environment()
	if err != nil {
		return program{}, err
	}
	parsed, issues := env.Parse(source)
	if issues.Err() != nil {
		return program{}, firstIssue(issues)
	}
	renameType(parsed)
	if err := checkContainers(parsed); err != nil {
		return program{}, err
	}
	if err := addMetering(parsed); err != nil {
		return program{}, err
	}
	checked, issues := env.Check(parsed)
	if issues.Err() != nil {
		return program{}, firstIssue(issues)
	}
	compiled, err := env.Program(checked, cel.EvalOptions(cel.OptOptimize))
	return program{compiled, checked.OutputType(), countNodes(checked.NativeRep().Expr())}, err
}

func firstIssue(issues *cel.Issues) error {
	issue := issues.Errors()[0]
	return fmt.Errorf("column %d: %s", issue.Location.Column()+1, issue.Message)
}

// Check rejects options whose expressions do not compile, or whose filter is not a condition.
func Check(options domain.DeliveryOptions) error {
	const hint = "write a CEL expression over type and data, such as "
	if options.Filter != "" {
		p, err := compile(options.Filter)
		if err == nil && !p.resultType.IsAssignableType(cel.BoolType) {
			err = fmt.Errorf("it gives a %s, not true or false", p.resultType)
		}
		if err != nil {
			return domain.InvalidField("filter", "%v; %sdata.status == 'active'", err, hint)
		}
	}
	if options.Transform != "" {
		if _, err := compile(options.Transform); err != nil {
			return domain.InvalidField("transform", "%v; %s{'ref': data.id}", err, hint)
		}
	}
	if options.OrderingKey != "" {
		if _, err := compile(options.OrderingKey); err != nil {
			return domain.InvalidField("ordering_key", "%v; %sdata.id", err, hint)
		}
	}
	return nil
}
