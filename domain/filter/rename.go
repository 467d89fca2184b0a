package filter

import (
	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
)

// renameType points the identifier "type" at the event's type. Calls of CEL's
// type() are not identifiers, so they keep their meaning.
func renameType(parsed *cel.Ast) {
	factory := ast.NewExprFactory()
	ast.PostOrderVisit(parsed.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() == ast.IdentKind && e.AsIdent() == "type" {
			e.SetKindCase(factory.NewIdent(e.ID(), eventType))
		}
	}))
}
