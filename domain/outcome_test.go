package domain

import (
	"testing"
	"time"
)

func TestRetryAfter(t *testing.T) {
	for value, expected := range map[string]time.Duration{
		"120": 2 * time.Minute, " 7 ": 7 * time.Second, "1.5": 1500 * time.Millisecond,
		"3601": time.Hour, "99999999999999999999999": time.Hour,
		"Tue, 22 Sep 2026 09:05:00 GMT":   5 * time.Minute,
		"Tuesday, 22-Sep-26 09:05:00 GMT": 5 * time.Minute,
		"Tue Sep 22 09:05:00 2026":        5 * time.Minute,
		"Fri, 31 Dec 9999 23:59:59 GMT":   time.Hour,
		"Tue, 22 Sep 2026 08:00:00 GMT":   0,
		"":                                0, "-5": 0, "soon": 0, "NaN": 0,
	} {
		if got := (Response{Headers: Headers{{"retry-after", value}}}).RetryAfter(start); got != expected {
			t.Errorf("%q: got %s, expected %s", value, got, expected)
		}
	}
}

func TestUnlimitedWaitsStopGrowing(t *testing.T) {
	for _, failed := range []int{10, 64, 100_000} {
		if wait, again := (RetryPolicy{Unlimited: true}).Wait(failed, 0); wait != 5*time.Minute || !again {
			t.Errorf("after %d failures: got %s, %t", failed, wait, again)
		}
	}
}
