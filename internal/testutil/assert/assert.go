// Package assert holds the assertions and polling that all tests share. It
// imports nothing of Hooklog's, so the tests of any package can use it. A
// failed assertion stops the test.
package assert

import (
	"fmt"
	"reflect"
	"strings"
	"time"
)

// Timeout bounds a wait that should end at once, with a margin for a loaded machine.
const Timeout = 90 * time.Second

// T is the part of testing.TB that a property test's *rapid.T also has.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Must returns value, and panics if err is not nil.
func Must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

// NoError asserts that err is nil.
func NoError(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

// ErrorContains asserts that err is not nil and that its message contains substring.
func ErrorContains(t T, err error, substring string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), substring) {
		t.Fatalf("got error %v, expected one that contains %q", err, substring)
	}
}

// True asserts condition. format and args describe the failure.
func True(t T, condition bool, format string, args ...any) {
	t.Helper()
	if !condition {
		t.Fatalf(format, args...)
	}
}

// Equal asserts that actual and expected are deeply equal. label names the value in the failure message.
func Equal[V any](t T, actual, expected V, label ...any) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Fatalf("%sgot %+v, expected %+v", formatLabel(label), actual, expected)
	}
}

// Contains asserts that text contains each substring. For JSON, use JSONSubset.
func Contains(t T, text string, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(text, substring) {
			t.Fatalf("expected %q in:\n%.4000s", substring, text)
		}
	}
}

func formatLabel(label []any) string {
	if len(label) == 0 {
		return ""
	}
	return strings.TrimSuffix(fmt.Sprintln(label...), "\n") + ": "
}

// WaitUntil polls condition until it is true, for at most Timeout.
func WaitUntil(t T, description string, condition func() bool) {
	t.Helper()
	WaitUntilWithin(t, Timeout, description, condition)
}

// WaitUntilWithin polls condition until it is true, for at most timeout.
func WaitUntilWithin(t T, timeout time.Duration, description string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for interval := time.Millisecond; !condition(); interval = min(2*interval, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out after %v waiting for %s", timeout, description)
		}
		time.Sleep(interval)
	}
}
