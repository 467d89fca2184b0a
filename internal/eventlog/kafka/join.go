package kafka

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/hooklog/hooklog/internal/eventlog"
)

const (
	// Members learn of a rebalance by heartbeat, so this delays each step of a handover.
	heartbeatInterval = 250 * time.Millisecond
	// heartbeatTimeout leaves time to try another connection within the session.
	heartbeatTimeout = 2 * time.Second
)

// membership is the state of one Join call, and belongs to its goroutine.
// Rebalances run concurrently, so that heartbeats continue and partitions that
// do not move are not interrupted.
type membership struct {
	group    group
	owners   owners
	detector *failureDetector
	logger   *slog.Logger
	// ownCtx is the context of Own calls, and stop ends it with the reason.
	// requestCtx outlasts it, because heartbeats must continue while they drain.
	ownCtx, requestCtx context.Context
	stop               context.CancelCauseFunc

	session session
	// confirmedAt is when the coordinator last confirmed the membership.
	confirmedAt time.Time
	// reported is the status of the last join, and assignment the last response
	// to one, which is current while isStable is true.
	reported   memberStatus
	assignment assignment
	isStable   bool
	// isAssigned is true once the member and the detector have been given assignment.
	isAssigned bool
	// results is nil unless a rebalance is in progress.
	results chan rebalanceResult
}

// Join implements eventlog.Log. During an outage it releases its partitions for
// as long as the group might assign them to others. It fails only if Kafka
// rejects it permanently.
func (l *Log) Join(ctx context.Context, member eventlog.Member) error {
	// Only fresh metadata makes franz-go replace a coordinator that does not respond.
	client, err := l.newOwnedClient(kgo.ClientID(clientID(member.Identity())), kgo.MetadataMaxAge(sessionTimeout))
	if err != nil {
		return err
	}
	defer client.Close()
	g := group{client: client, name: l.groupName(), partitions: l.partitions}
	m := &membership{
		group:      g,
		owners:     owners{member: member, running: map[int]*ownership{}, returned: make(chan int, l.partitions)},
		detector:   newFailureDetector(member.Identity(), g, l.cfg.Logger),
		logger:     l.cfg.Logger,
		requestCtx: l.lifetime,
	}
	defer m.detector.close()
	m.ownCtx, m.stop = context.WithCancelCause(ctx)
	defer m.stop(nil)
	defer context.AfterFunc(l.lifetime, func() { m.stop(eventlog.ErrClosed) })()
	m.run()
	if ctx.Err() != nil {
		return nil
	}
	return l.wrapError("join the group "+g.name, context.Cause(m.ownCtx))
}

func (m *membership) run() {
	tick := time.NewTicker(heartbeatInterval)
	defer tick.Stop()
	ending := m.ownCtx.Done()
	m.rejoinIfNeeded()
	for ending != nil || len(m.owners.running) > 0 {
		select {
		case <-ending:
			ending = nil
			m.owners.match(m.ownCtx, nil)
		case p := <-m.owners.returned:
			delete(m.owners.running, p)
			if !slices.Contains(m.assignment.Owned, p) {
				m.rejoinIfNeeded()
			}
		case r := <-m.results:
			m.finishRebalance(r)
		case <-tick.C:
			m.sendHeartbeat()
			m.rejoinIfNeeded()
		}
	}
	m.leaveGroup()
}

func (m *membership) leaveGroup() {
	ctx, cancel := context.WithTimeout(m.requestCtx, heartbeatTimeout)
	defer cancel()
	if m.session.memberID == "" && m.results != nil {
		select {
		case r := <-m.results:
			m.session = r.session
		case <-ctx.Done():
		}
	}
	if m.session.memberID != "" {
		_ = m.group.removeMember(ctx, m.session.memberID) // a failure costs the others only the session timeout
	}
}

// rejoinIfNeeded starts a rebalance if the group has requested one, or if this
// member's status has changed in a way that can change the assignment.
func (m *membership) rejoinIfNeeded() {
	status, previous := m.owners.getStatus(m.group.partitions), m.reported
	status.Target, status.Leaving = m.assignment.Target, m.ownCtx.Err() != nil
	if m.results != nil || status.Leaving && len(m.owners.running) == 0 {
		return
	}
	hasReleased := slices.ContainsFunc(slices.Concat(previous.Owned, previous.Draining), func(p int) bool { return !status.isRunning(p) })
	// Only followed partitions count, since the leader knows which ones it had dropped.
	hasNewState := slices.ContainsFunc(m.assignment.Followed, func(p int) bool {
		return slices.Contains(status.Stored, p) != slices.Contains(previous.Stored, p) || slices.Contains(status.Warm, p) != slices.Contains(previous.Warm, p)
	})
	if m.isStable && !hasReleased && !hasNewState && status.Leaving == previous.Leaving {
		return
	}
	results, memberID := make(chan rebalanceResult, 1), m.session.memberID
	m.results, m.reported, m.isStable = results, status, false
	go func() { results <- m.group.rebalance(m.requestCtx, memberID, status) }()
}

func (m *membership) finishRebalance(r rebalanceResult) {
	m.results = nil
	if r.generation >= 0 || m.session.memberID == "" {
		m.session = r.session
	}
	switch {
	case r.err == nil:
		m.assignment, m.isStable, m.isAssigned = r.assignment, true, false
		m.sendHeartbeat()
	case errors.Is(r.err, kerr.UnknownMemberID):
		m.resetSession(r.err)
	case isPermanent(r.err) && !isRebalancing(r.err):
		m.stop(r.err)
	}
}

func isRebalancing(err error) bool {
	return errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration)
}

// sendHeartbeat also applies the assignment. A process that was suspended on
// receiving one therefore finds it stale before it fences the current owner.
func (m *membership) sendHeartbeat() {
	if m.session.memberID == "" {
		return
	}
	sentAt := time.Now()
	remaining := sessionTimeout - sentAt.Sub(m.confirmedAt)
	if remaining <= 0 {
		remaining = heartbeatTimeout
	}
	ctx, cancel := context.WithTimeout(m.requestCtx, min(remaining, heartbeatTimeout))
	defer cancel()
	switch err := m.group.heartbeat(ctx, m.session); {
	case err == nil:
		if m.confirmedAt = sentAt; m.isStable {
			m.applyAssignment()
		}
	case isRebalancing(err):
		m.confirmedAt, m.isStable = sentAt, false
	case errors.Is(err, kerr.UnknownMemberID):
		m.resetSession(err)
	case time.Since(m.confirmedAt) >= sessionTimeout:
		m.releaseAll(err)
	}
}

func (m *membership) applyAssignment() {
	// A member that is stopping keeps its replicas for its next start.
	if !m.isAssigned && m.ownCtx.Err() == nil {
		m.isAssigned = true
		m.owners.member.Assign(m.assignment.Followed, m.assignment.Group)
		m.detector.setGroup(m.ownCtx, m.assignment.Group)
	}
	m.owners.match(m.ownCtx, m.assignment.Owned)
}

func (m *membership) resetSession(cause error) {
	m.session, m.isStable = session{}, false
	m.releaseAll(cause)
}

func (m *membership) releaseAll(cause error) {
	if owned := m.owners.getStatus(m.group.partitions).Owned; len(owned) > 0 {
		m.logger.Warn("lost the Kafka group session; giving up partitions", "partitions", owned, "error", cause)
	}
	m.owners.match(m.ownCtx, nil)
}
