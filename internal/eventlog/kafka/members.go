package kafka

import (
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/hooklog/hooklog/internal/eventlog"
)

func (l *Log) groupName() string { return l.cfg.Prefix + ".owners" }

// clientID carries a member's identity, since brokers show a member's metadata
// only between rebalances, and its client id always.
func clientID(id eventlog.Identity) string { return "hooklog " + id.Node + " " + id.URL }

// Members implements eventlog.Log.
func (l *Log) Members(ctx context.Context) (members []eventlog.Identity, err error) {
	described, err := group{client: l.admin, name: l.groupName()}.describeMembers(ctx)
	for _, m := range described {
		node, url, _ := strings.Cut(strings.TrimPrefix(m.ClientID, "hooklog "), " ")
		members = append(members, eventlog.Identity{Node: node, URL: url})
	}
	return members, l.wrapError("list the group's members", err)
}

func (g group) describeMembers(ctx context.Context) (members []kmsg.DescribeGroupsResponseGroupMember, err error) {
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups = []string{g.name}
	resp, err := req.RequestWith(ctx, g.client)
	if err != nil {
		return nil, err
	}
	for _, described := range resp.Groups {
		if err := kerr.ErrorForCode(described.ErrorCode); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return nil, err
		}
		members = append(members, described.Members...)
	}
	return members, nil
}

func (g group) findMemberID(ctx context.Context, node eventlog.Identity) (string, error) {
	members, err := g.describeMembers(ctx)
	for _, m := range members {
		if m.ClientID == clientID(node) {
			return m.MemberID, nil
		}
	}
	return "", err
}
