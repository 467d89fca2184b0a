package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/hooklog/hooklog/consumers/partition"
	"github.com/hooklog/hooklog/consumers/task"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/producers/txn"
)

const (
	// failoverTimeout bounds a command or a wait for the log, and is longer than a failover.
	failoverTimeout = 20 * time.Second
	// pollInterval is the time between two checks for a partition's owner.
	pollInterval = 20 * time.Millisecond
)

// localPartitions is the part of a Member that is the same on both logs.
type localPartitions struct {
	config          partition.Config
	partitions      []*partition.Partition
	forwardCounters []forwardCounter
}

func newLocalPartitions(config partition.Config, coordinator partition.Coordinator) localPartitions {
	local := localPartitions{config: config, forwardCounters: make([]forwardCounter, config.Log.Partitions())}
	for index := range config.Log.Partitions() {
		local.partitions = append(local.partitions, partition.New(config, coordinator, index))
	}
	return local
}

func (l *localPartitions) Identity() eventlog.Identity { return l.config.Identity }
func (l *localPartitions) Owns(index int) bool         { return l.partitions[index].Owner() != nil }
func (l *localPartitions) Holds(index int) bool        { return l.partitions[index].IsHeld() }

func (l *localPartitions) Acquire(index int) (release func(), ok bool) {
	return l.partitions[index].Acquire()
}

func (l *localPartitions) CountApplied() (count int64) {
	for _, p := range l.partitions {
		count += p.CountApplied()
	}
	return count
}

func (l *localPartitions) Members(ctx context.Context) ([]eventlog.Identity, error) {
	members, err := l.config.Log.Members(ctx)
	return members, AsUnavailable(err)
}

func (l *localPartitions) Owners() (owners []*partition.Owner) {
	for _, p := range l.partitions {
		if o := p.Owner(); o != nil {
			owners = append(owners, o)
		}
	}
	return owners
}

func (l *localPartitions) Follow(ctx context.Context) {
	var standbys sync.WaitGroup
	for _, p := range l.partitions {
		standbys.Go(func() { p.RunStandby(ctx) })
	}
	standbys.Wait()
}

// waitForAll polls until condition holds for every partition. It runs only at start-up.
func (l *localPartitions) waitForAll(ctx context.Context, condition func(index int) bool) error {
	return task.PollUntil(ctx, pollInterval, func() bool {
		for index := range l.partitions {
			if !condition(index) {
				return false
			}
		}
		return true
	})
}

func (l *localPartitions) WaitApplied(ctx context.Context, index int) error {
	return waitWithTimeout(ctx, l.partitions[index].WaitApplied)
}

func waitWithTimeout(ctx context.Context, wait func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, failoverTimeout)
	defer cancel()
	return AsUnavailable(wait(ctx))
}

// AsUnavailable classifies a failed call to the log as domain.Unavailable.
func AsUnavailable(err error) error {
	if err == nil || domain.ErrorCodeOf(err) != "" {
		return err
	}
	return fmt.Errorf("%w: %w", domain.NewError(domain.Unavailable, "this node cannot catch up with the log just now; try again shortly"), err)
}

// execLocally runs a call on this node. Its error is partition.ErrNotOwner if the call did not start.
func (l *localPartitions) execLocally(ctx context.Context, call txn.Call) (output json.RawMessage, err error) {
	o := l.partitions[call.Partition].Owner()
	if o == nil {
		return nil, partition.ErrNotOwner
	}
	started := false
	err = o.Commit(ctx, func(tx *txn.Tx) (err error) {
		started = true
		output, err = tx.Dispatch(call)
		return err
	})
	if err != nil && !started {
		err = errors.Join(partition.ErrNotOwner, err)
	}
	return output, err
}

// execWithRetry repeats exec while it returns partition.ErrNotOwner, which guarantees that nothing was committed.
func execWithRetry(ctx context.Context, call txn.Call, exec func(context.Context, txn.Call) (json.RawMessage, error)) (json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, failoverTimeout)
	defer cancel()
	var execErr error
	output, _ := backoff.Retry(ctx, func() (output json.RawMessage, _ error) {
		if output, execErr = exec(ctx, call); errors.Is(execErr, partition.ErrNotOwner) {
			return nil, execErr
		}
		return output, nil
	}, backoff.WithBackOff(backoff.NewConstantBackOff(pollInterval)))
	if errors.Is(execErr, partition.ErrNotOwner) {
		noOwner := domain.NewError(domain.Unavailable, "no node in charge of partition %d can be reached just now, and nothing was changed; try again shortly", call.Partition)
		return nil, fmt.Errorf("%w: %w", noOwner, execErr)
	}
	return output, execErr
}
