package records

import (
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/hooklog/hooklog/domain"
)

// Differences names the JSON members that desired gives and shown contradicts.
// A masked part of shown agrees with anything, having nothing to compare.
func Differences(desired, shown any) (names []string) {
	expected, _ := tree(desired).(map[string]any)
	actual, _ := tree(shown).(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(expected)) {
		if !agrees(expected[name], actual[name]) {
			names = append(names, name)
		}
	}
	return names
}

// SameJSON reports whether two values encode alike, but for layout and key order.
func SameJSON(a, b any) bool { return reflect.DeepEqual(tree(a), tree(b)) }

// tree is for the API's types, which always encode.
func tree(v any) (t any) {
	b, _ := json.Marshal(v)
	_ = json.Unmarshal(b, &t)
	return t
}

func agrees(expected, actual any) bool {
	if expected == nil || actual == domain.Mask {
		return true
	}
	switch expected := expected.(type) {
	case map[string]any:
		members, _ := actual.(map[string]any)
		for name, value := range expected {
			if !agrees(value, members[name]) {
				return false
			}
		}
		return true
	case []any:
		list, _ := actual.([]any)
		return slices.EqualFunc(expected, list, agrees)
	case string:
		text, _ := actual.(string)
		return Unmasks(expected, text)
	}
	return expected == actual || actual == nil && reflect.ValueOf(expected).IsZero()
}

// Unmasks reports whether text could be what masked stands for.
func Unmasks(text, masked string) bool {
	if text = strings.TrimSpace(text); !strings.Contains(masked, domain.Mask) {
		return text == strings.TrimSpace(masked)
	}
	pattern := strings.ReplaceAll(regexp.QuoteMeta(masked), regexp.QuoteMeta(domain.Mask), `(?s:.+)`)
	matches, _ := regexp.MatchString("^"+pattern+"$", text) // a quoted text always compiles
	return matches
}
