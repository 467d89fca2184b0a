package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// The least that brokers allow by default.
	sessionTimeout = 6 * time.Second
	// Members rejoin at once, without waiting for their partitions to drain.
	rebalanceTimeout = 10 * time.Second
	protocolType     = "hooklog"
	protocolName     = "replicated-sticky"
)

// group speaks Kafka's classic group protocol. franz-go's own member would
// consume a topic, and sit out rebalances until a revoked partition is back.
type group struct {
	client     kmsg.Requestor
	name       string
	partitions int
}

// session is a member's id in one generation of the group.
type session struct {
	memberID   string
	generation int32
}

// rebalanceResult has a session that must be kept after an error too.
type rebalanceResult struct {
	session
	assignment assignment
	err        error
}

func (g group) rebalance(ctx context.Context, memberID string, status memberStatus) rebalanceResult {
	joined, err := g.join(ctx, memberID, status)
	if errors.Is(err, kerr.MemberIDRequired) {
		memberID = joined.MemberID
		joined, err = g.join(ctx, memberID, status)
	}
	if errors.Is(err, kerr.InconsistentGroupProtocol) {
		err = fmt.Errorf("nodes of an incompatible release are still members; stop all of them first: %w", err)
	}
	if err != nil {
		return rebalanceResult{session: session{memberID, -1}, err: err}
	}
	r := rebalanceResult{session: session{joined.MemberID, joined.Generation}}
	r.assignment, r.err = g.sync(ctx, joined)
	return r
}

func (g group) join(ctx context.Context, memberID string, status memberStatus) (*kmsg.JoinGroupResponse, error) {
	metadata, err := json.Marshal(status)
	if err != nil {
		return nil, err
	}
	req := kmsg.NewPtrJoinGroupRequest()
	req.Group, req.MemberID, req.ProtocolType = g.name, memberID, protocolType
	req.SessionTimeoutMillis = int32(sessionTimeout.Milliseconds())
	req.RebalanceTimeoutMillis = int32(rebalanceTimeout.Milliseconds())
	req.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: protocolName, Metadata: metadata}}
	resp, err := req.RequestWith(ctx, g.client)
	if err != nil {
		return nil, err
	}
	return resp, kerr.ErrorForCode(resp.ErrorCode)
}

func (g group) sync(ctx context.Context, joined *kmsg.JoinGroupResponse) (assigned assignment, err error) {
	req := kmsg.NewPtrSyncGroupRequest()
	req.Group, req.MemberID, req.Generation = g.name, joined.MemberID, joined.Generation
	req.ProtocolType, req.Protocol = new(protocolType), new(protocolName)
	if joined.LeaderID == joined.MemberID {
		if req.GroupAssignment, err = g.assign(joined.Members); err != nil {
			return assigned, err
		}
	}
	resp, err := req.RequestWith(ctx, g.client)
	if err != nil {
		return assigned, err
	}
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return assigned, err
	}
	err = json.Unmarshal(resp.MemberAssignment, &assigned)
	return assigned, err
}

func (g group) assign(members []kmsg.JoinGroupResponseMember) ([]kmsg.SyncGroupRequestGroupAssignment, error) {
	statuses := make([]memberStatus, len(members))
	for i, m := range members {
		if err := json.Unmarshal(m.ProtocolMetadata, &statuses[i]); err != nil {
			return nil, fmt.Errorf("the status of member %s: %w", m.MemberID, err)
		}
	}
	assignments := make([]kmsg.SyncGroupRequestGroupAssignment, len(members))
	for i, assigned := range balance(statuses, g.partitions) {
		encoded, err := json.Marshal(assigned)
		if err != nil {
			return nil, err
		}
		assignments[i] = kmsg.SyncGroupRequestGroupAssignment{MemberID: members[i].MemberID, MemberAssignment: encoded}
	}
	return assignments, nil
}

func (g group) heartbeat(ctx context.Context, s session) error {
	req := kmsg.NewPtrHeartbeatRequest()
	req.Group, req.MemberID, req.Generation = g.name, s.memberID, s.generation
	resp, err := req.RequestWith(ctx, g.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

// removeMember starts a rebalance without waiting for the member's session to end.
func (g group) removeMember(ctx context.Context, memberID string) error {
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.MemberID = g.name, memberID
	req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: memberID}}
	resp, err := req.RequestWith(ctx, g.client)
	if err != nil {
		return err
	}
	err = kerr.ErrorForCode(resp.ErrorCode)
	for _, m := range resp.Members {
		err = errors.Join(err, kerr.ErrorForCode(m.ErrorCode))
	}
	return err
}
