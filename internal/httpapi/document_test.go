package httpapi_test

import (
	"encoding/json"
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/httpapi"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

var update = flag.Bool("update", false, "write schemas/openapi.json")

const openAPIFile = "../../schemas/openapi.json"

func TestTheOpenAPIFileIsCurrent(t *testing.T) {
	made := assert.Must(httpapi.Document())
	if *update {
		assert.NoError(t, os.WriteFile(openAPIFile, made, 0o644))
	}
	if string(assert.Must(os.ReadFile(openAPIFile))) != string(made) {
		t.Fatal("schemas/openapi.json differs from the handlers; run: go generate ./internal/httpapi")
	}
	if served := start(t).WithToken("").Expect(200, "GET", "/v1/openapi.json", "", `"openapi": "3.1`); served.Body != string(made) {
		t.Error("the server's file differs")
	}
}

// operation is a route as the OpenAPI file has it.
type operation struct {
	method, path string
	Parameters   []struct{ Name, In string }
	RequestBody  *struct {
		Content map[string]struct{ Schema schema }
	}
}

type schema struct {
	Ref        string `json:"$ref"`
	Items      *schema
	Properties map[string]json.RawMessage
}

type document struct {
	Paths      map[string]map[string]operation
	Components struct{ Schemas map[string]schema }
}

func readDocument() (d document) {
	if err := json.Unmarshal(assert.Must(httpapi.Document()), &d); err != nil {
		panic(err)
	}
	return d
}

func (o operation) String() string { return o.method + " " + o.path }

func (d document) operations() (all []operation) {
	for path, methods := range d.Paths {
		for method, o := range methods {
			o.method, o.path = strings.ToUpper(method), path
			all = append(all, o)
		}
	}
	slices.SortFunc(all, func(a, b operation) int { return strings.Compare(a.String(), b.String()) })
	return all
}

// members returns what an operation's body, or each item of it, may have.
func (d document) members(o operation) (members map[string]json.RawMessage, isArray bool) {
	s := o.RequestBody.Content["application/json"].Schema
	if isArray = s.Items != nil; isArray {
		s = *s.Items
	}
	return d.Components.Schemas[strings.TrimPrefix(s.Ref, "#/components/schemas/")].Properties, isArray
}

var pathParameter = regexp.MustCompile(`\{\w+\}`)
