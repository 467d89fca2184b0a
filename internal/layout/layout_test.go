package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil/assert"
)

const (
	module = "github.com/hooklog/hooklog/"
	root   = "../.."
)

// listPackages returns one field of go list for each package. Paths within the module start with a slash.
func listPackages(t *testing.T, field string) map[string][]string {
	output, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, module+"...").Output()
	assert.NoError(t, err)
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(output), module, "/")) {
		words := strings.Fields(line)
		packages[words[0]] = words[1:]
	}
	return packages
}

// parseFiles returns the Go files below a directory of the module, by path. Reading them
// here also makes go test run again when they change.
func parseFiles(t *testing.T, directory string) map[string]*ast.File {
	files := map[string]*ast.File{}
	assert.NoError(t, filepath.WalkDir(filepath.Join(root, directory), func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, ".go") {
			files[path], err = parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		}
		return err
	}))
	return files
}

func isUnder(path string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return path == root || strings.HasPrefix(path, root+"/") })
}

func indexOfRoot(roots []string, path string) int {
	return slices.IndexFunc(roots, func(root string) bool { return isUnder(path, root) })
}

func TestImportsPointInward(t *testing.T) {
	layers := []string{"/domain", "/schemas", "/projections", "/producers", "/consumers", "/internal", "/cmd"}
	for from, imports := range listPackages(t, "Imports") {
		for _, to := range imports {
			isLogInterface := to == "/internal/eventlog" && isUnder(from, "/producers", "/consumers")
			if indexOfRoot(layers, to) > indexOfRoot(layers, from) && !isLogInterface {
				t.Errorf("%s imports %s", from, to)
			}
		}
	}
}

// A stage calls the next, so it may import only later stages.
func TestDeliveriesFlowInOneDirection(t *testing.T) {
	stages := []string{"/consumers/partition", "/consumers/firehose", "/consumers/projector", "/consumers/endpoint", "/consumers/attempt", "/consumers/destination", "/consumers/httpclient"}
	packages := listPackages(t, "Deps")
	for index, stage := range stages {
		assert.True(t, len(packages[stage]) > 0, "there is no package %s", stage)
		for _, dependency := range packages[stage] {
			if other := indexOfRoot(stages, dependency); other >= 0 && other < index {
				t.Errorf("%s depends on the earlier stage %s", stage, dependency)
			}
		}
	}
}

func TestForbiddenImports(t *testing.T) {
	rules := []struct {
		reason string
		// from holds the packages that the rule binds, less those in except.
		from, except, forbidden []string
	}{
		{"the domain has no I/O and no randomness", []string{"/domain"}, nil, []string{"os", "math/rand", "crypto/rand", "log", "net/http"}},
		{"the log knows only the stored formats", []string{"/internal/eventlog"}, nil, []string{"/domain", "/projections", "/producers", "/consumers"}},
		{"only the Kafka back end and destination use franz-go", []string{""},
			[]string{"/internal/eventlog", "/internal/bench", "/consumers/destination"}, []string{"github.com/twmb"}},
		{"only destinations know the protocol", []string{"/consumers/partition", "/consumers/firehose", "/consumers/endpoint", "/consumers/attempt"},
			nil, []string{"net/http", "github.com/valyala/fasthttp"}},
		{"adapters go through the services", []string{"/internal/httpapi", "/internal/svixapi", "/internal/dashboard"},
			nil, []string{"/internal/eventlog", "/internal/cluster", "/internal/node", "/producers/txn", "/consumers/partition", "/projections/store", "/projections/metadata"}},
		{"services depend on neither wiring nor adapters", []string{"/internal/service"},
			nil, []string{"/internal/node", "/internal/httpapi", "/internal/dashboard", "/consumers/partition"}},
	}
	for from, imports := range listPackages(t, "Imports") {
		for _, to := range imports {
			for _, rule := range rules {
				if isUnder(from, rule.from...) && !isUnder(from, rule.except...) && isUnder(to, rule.forbidden...) {
					t.Errorf("%s imports %s, but %s", from, to, rule.reason)
				}
			}
			assert.True(t, !isUnder(from, "/domain") || to != "net", "%s imports net", from)
		}
	}
}

func TestTheDomainReadsNoClock(t *testing.T) {
	for path, file := range parseFiles(t, "domain") {
		for node := range ast.Preorder(file) {
			selector, ok := node.(*ast.SelectorExpr)
			if !ok || strings.HasSuffix(path, "_test.go") || !slices.Contains([]string{"Now", "Since", "Until", "Sleep", "After"}, selector.Sel.Name) {
				continue
			}
			if qualifier, ok := selector.X.(*ast.Ident); ok && qualifier.Name == "time" {
				t.Errorf("%s calls time.%s", path, selector.Sel.Name)
			}
		}
	}
}

func TestTypesHaveFewMethods(t *testing.T) {
	const maxMethods = 32
	methodCounts := map[string]int{}
	for path, file := range parseFiles(t, ".") {
		for _, declaration := range file.Decls {
			method, ok := declaration.(*ast.FuncDecl)
			if !ok || method.Recv == nil || strings.HasSuffix(path, "_test.go") || isUnder(path, root+"/producers/client") {
				continue
			}
			for node := range ast.Preorder(method.Recv.List[0].Type) {
				if receiver, ok := node.(*ast.Ident); ok {
					methodCounts[filepath.Dir(path)+"."+receiver.Name]++
					break
				}
			}
		}
	}
	for receiver, count := range methodCounts {
		if count > maxMethods {
			t.Errorf("%s has %d methods; split it into types of at most %d", receiver, count, maxMethods)
		}
	}
}

func TestNoDotImports(t *testing.T) {
	for path, file := range parseFiles(t, ".") {
		for _, spec := range file.Imports {
			assert.True(t, spec.Name == nil || spec.Name.Name != ".", "%s has a dot import of %s", path, spec.Path.Value)
		}
	}
}

func TestPublicPackagesAreLight(t *testing.T) {
	packages := listPackages(t, "Deps")
	for _, public := range []string{"/producers/client", "/consumers/receiver"} {
		assert.True(t, len(packages[public]) > 0, "there is no package %s", public)
		for _, dependency := range packages[public] {
			if isUnder(dependency, "github.com/cockroachdb", "github.com/twmb", "cel.dev", "github.com/danielgtaylor", "/internal") {
				t.Errorf("%s compiles in %s", public, dependency)
			}
		}
	}
}
