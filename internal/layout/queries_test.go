package layout

import (
	"go/ast"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A node holds only some partitions, and only a query finds the node that has one.
func TestServicesReadProjectionsThroughQueries(t *testing.T) {
	allowedFiles := map[string][]string{
		"Read":      {"query.go"},
		"Partition": {"query.go", "event_watcher.go"},
		"Store":     {"service.go", "event_watcher.go"},
	}
	for path, file := range parseFiles(t, "internal/service") {
		for node := range ast.Preorder(file) {
			selector, ok := node.(*ast.SelectorExpr)
			if !ok || strings.HasSuffix(path, "_test.go") {
				continue
			}
			qualifier, ok := selector.X.(*ast.Ident)
			if allowed := allowedFiles[selector.Sel.Name]; ok && qualifier.Name == "projections" && allowed != nil && !slices.Contains(allowed, filepath.Base(path)) {
				t.Errorf("%s uses projections.%s; read the partition with defineQuery", path, selector.Sel.Name)
			}
		}
	}
}
