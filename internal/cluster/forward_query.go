package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/hooklog/hooklog/consumers/partition"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/txn"
)

// ownerCheckInterval is how often a forwarded query checks that its node is still
// the owner, and the longest delay between two tries.
const ownerCheckInterval = 250 * time.Millisecond

func (m *kafkaMember) HandleQueries(handler QueryHandler) { m.handleQuery = handler }

func (m *kafkaMember) Query(ctx context.Context, q Query) (err error) {
	delays := &backoff.ExponentialBackOff{InitialInterval: pollInterval, RandomizationFactor: 0.5, Multiplier: 1.5, MaxInterval: ownerCheckInterval}
	_, _ = backoff.Retry(ctx, func() (none struct{}, _ error) { // err holds the last result
		if err = m.queryLocally(ctx, q); errors.Is(err, errNotHeld) {
			err = m.forwardQuery(ctx, q)
		}
		if errors.Is(err, partition.ErrNotOwner) {
			return none, err
		}
		return none, nil
	}, backoff.WithBackOff(delays), backoff.WithMaxElapsedTime(failoverTimeout))
	if errors.Is(err, partition.ErrNotOwner) {
		return fmt.Errorf("%w: %w", domain.NewError(domain.Unavailable, "no node that holds partition %d can be reached just now; try again shortly", q.Partition), err)
	}
	return err
}

// forwardQuery returns partition.ErrNotOwner if the owner did not respond.
func (m *kafkaMember) forwardQuery(ctx context.Context, q Query) error {
	owner := m.findRemoteOwner(q.Partition)
	if owner == nil {
		return partition.ErrNotOwner
	}
	input, err := Encode(q.Input)
	if err != nil {
		return fmt.Errorf("input of %s: %w", q.Name, err)
	}
	// A query has no time limit of its own, so only this ends one whose node was suspended.
	ctx, cancel := cancelWhen(ctx, func() bool {
		current := m.findRemoteOwner(q.Partition)
		return current == nil || current.Node != owner.Node
	})
	defer cancel()
	request := newPeerRequest(txn.Call{Partition: q.Partition, Name: q.Name, Input: input}, owner.Node)
	request.Query = &q.Consistency
	response, err := callPeer(ctx, m.peers, m.config.Env.Keyring, owner.URL, request)
	if err != nil {
		return fmt.Errorf("%w: call %s: %w", partition.ErrNotOwner, owner.URL, err)
	}
	if q.Consistency != Stale {
		m.forwardCounters[q.Partition].forwarded.Add(1)
	}
	if err := response.toError(owner.URL); err != nil || q.Name == "" {
		return err
	}
	return Decode(response.Output, q.Output)
}

// serveQuery runs a forwarded query on the partition's owner.
func (m *kafkaMember) serveQuery(ctx context.Context, call txn.Call, consistency Consistency) (output []byte, err error) {
	p := m.partitions[call.Partition]
	release, ok := p.Acquire()
	if !ok {
		return nil, errNotHeld
	}
	defer release()
	// Even Monotonic waits, since this node may have been replaced without knowing it.
	if consistency != Stale {
		err = waitForPartition(ctx, p, consistency)
	}
	if err != nil || call.Name == "" {
		return nil, err
	}
	if output, err = m.handleQuery(ctx, call, m.config.Store.Partition(call.Partition)); len(output) > maxOutputBytes {
		return nil, fmt.Errorf("the output of %s has %d bytes, and the limit between nodes is %d", call.Name, len(output), maxOutputBytes)
	}
	return output, err
}

// WaitApplied stops waiting if the partition is dropped. Inside Query.Run, its error then makes Query forward the read.
func (m *kafkaMember) WaitApplied(ctx context.Context, index int) error {
	return AsUnavailable(waitForPartition(ctx, m.partitions[index], Monotonic))
}
