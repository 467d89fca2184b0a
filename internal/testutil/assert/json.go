package assert

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// DecodeJSON parses document into a V.
func DecodeJSON[V any, D ~string | ~[]byte](t T, document D) (value V) {
	t.Helper()
	if err := json.Unmarshal([]byte(document), &value); err != nil {
		t.Fatalf("decode %.2000s: %v", document, err)
	}
	return value
}

// JSONEqual asserts that two documents have the same value, whatever their whitespace and member order.
func JSONEqual(t T, actual, expected string) {
	t.Helper()
	JSONSubset(t, actual, expected)
	if err := CompareJSONSubset(expected, actual); err != nil {
		t.Fatalf("%.2000s has members that are not in %.2000s", actual, expected)
	}
}

// JSONSubset asserts that CompareJSONSubset finds no difference.
func JSONSubset(t T, actual, expected string) {
	t.Helper()
	if err := CompareJSONSubset(actual, expected); err != nil {
		t.Fatalf("%v\nin %.2000s", err, actual)
	}
}

// CompareJSONSubset returns an error that lists the values of expected that
// actual lacks. At any depth, an object of actual may have additional members;
// an array must have the same length and order. Numbers are compared by their
// literals, so that 64-bit ids are exact.
func CompareJSONSubset(actual, expected string) error {
	actualValue, err := parseJSON(actual)
	if err != nil {
		return fmt.Errorf("parse actual: %w", err)
	}
	expectedValue, err := parseJSON(expected)
	if err != nil {
		return fmt.Errorf("parse expected: %w", err)
	}
	return compareValues("$", actualValue, expectedValue)
}

func parseJSON(document string) (value any, err error) {
	if !json.Valid([]byte(document)) {
		return nil, fmt.Errorf("invalid JSON: %.200q", document)
	}
	decoder := json.NewDecoder(strings.NewReader(document))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

func compareValues(path string, actual, expected any) error {
	var differences []error
	switch expected := expected.(type) {
	case map[string]any:
		object, isObject := actual.(map[string]any)
		if !isObject {
			return fmt.Errorf("%s: got %v, expected an object", path, actual)
		}
		for _, name := range slices.Sorted(maps.Keys(expected)) {
			if member, exists := object[name]; exists {
				differences = append(differences, compareValues(path+"."+name, member, expected[name]))
			} else {
				differences = append(differences, fmt.Errorf("%s.%s: missing, expected %v", path, name, expected[name]))
			}
		}
	case []any:
		array, isArray := actual.([]any)
		if !isArray || len(array) != len(expected) {
			return fmt.Errorf("%s: got %.500s, expected an array of length %d", path, fmt.Sprint(actual), len(expected))
		}
		for index := range expected {
			differences = append(differences, compareValues(fmt.Sprintf("%s[%d]", path, index), array[index], expected[index]))
		}
	default:
		if actual != expected {
			return fmt.Errorf("%s: got %#v, expected %#v", path, actual, expected)
		}
	}
	return errors.Join(differences...)
}
