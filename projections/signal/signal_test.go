package signal

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestFireWakesEveryWaiterToLookAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Signal
		var level, woken atomic.Int64
		for need := range int64(3) {
			go func() {
				if s.Until(t.Context(), func() bool { return level.Load() > need }) == nil {
					woken.Add(1)
				}
			}()
		}
		for expected := range int64(4) {
			if synctest.Wait(); woken.Load() != expected {
				t.Fatalf("%d waiters are done at level %d", woken.Load(), expected)
			}
			level.Add(1)
			s.Fire()
		}
	})
}

func TestAChangeWhileLookingIsNotMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Signal
		looks := 0
		err := s.Until(t.Context(), func() bool {
			s.Fire()
			looks++
			return looks == 2
		})
		if err != nil {
			t.Error(err)
		}
	})
}

func TestUntilEndsWithItsContextsCause(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("shutting down")
	cancel(cause)
	if err := new(Signal).Until(ctx, func() bool { return false }); !errors.Is(err, cause) {
		t.Errorf("got %v, expected %v", err, cause)
	}
}

func TestListFiredReportsAnIncompleteHistory(t *testing.T) {
	var s Keyed[int]
	var position uint64
	assertFired := func(expectedKeys []int, expectedComplete bool) {
		t.Helper()
		keys, next, isComplete := s.ListFired(position)
		if position = next; !slices.Equal(keys, expectedKeys) || isComplete != expectedComplete {
			t.Errorf("got %v and %t, expected %v and %t", keys, isComplete, expectedKeys, expectedComplete)
		}
	}
	fire := func(key, count int) {
		for range count {
			s.Fire(key)
		}
	}
	fire(1, 1)
	assertFired(nil, false)
	assertFired(nil, true)
	fire(3, 1)
	fire(2, historySize-1)
	assertFired([]int{2, 3}, true)
	fire(2, historySize+1)
	assertFired(nil, false)
	s.FireAll()
	assertFired(nil, false)
}
