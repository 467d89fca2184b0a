package alertmail

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/wneessen/go-mail"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections/metadata"
)

// PollInterval is how often Sender.SendQueued should run.
const PollInterval = time.Second

const retryDelay = time.Minute

// Sender sends the queued mails of one partition's workspaces, on its owner. It
// records a mail after sending it, so a crash in between repeats that mail.
type Sender struct {
	Mailer *Mailer
	Env    *txn.Env
	Owner  txn.Committer
	Logger *slog.Logger

	// retryAt delays all mail for a recipient, which keeps it in order.
	retryAt map[string]time.Time
}

// SendQueued sends the mails that are due, and deletes those that have expired.
func (s *Sender) SendQueued(ctx context.Context) error {
	now, table := time.Now(), s.Env.Metadata.AlertMails
	if s.retryAt == nil {
		s.retryAt = map[string]time.Time{}
	}
	maps.DeleteFunc(s.retryAt, func(_ string, at time.Time) bool { return !now.Before(at) })
	due := table.Where(func(m *domain.AlertMail) bool {
		return (m.SentAt.IsZero() || now.Sub(m.SentAt) >= domain.AlertMailWindow) && s.Env.PartitionOf(m.Workspace) == s.Owner.Partition()
	})
	slices.SortFunc(due, func(a, b *domain.AlertMail) int { return cmp.Compare(a.ID, b.ID) })
	for _, m := range due {
		if _, delayed := s.retryAt[m.To]; delayed {
			continue
		}
		if change, done := s.processMail(ctx, *m); done {
			if err := s.Owner.Commit(ctx, func(tx *txn.Tx) error { tx.Put(change); return nil }); err != nil {
				return err
			}
		}
	}
	return nil
}

// processMail returns the change that records m's outcome. done is false if m must be retried.
func (s *Sender) processMail(ctx context.Context, m domain.AlertMail) (change metadata.Change, done bool) {
	now, table := time.Now(), s.Env.Metadata.AlertMails
	workspace, endpoint := s.Env.Metadata.Workspace(m.Workspace), s.Env.Metadata.Endpoints.Get(m.Workspace, m.Endpoint)
	logger := s.Logger.With("workspace", m.Workspace, "webhook", m.Endpoint, "alert", m.Type)
	switch {
	case now.Sub(m.CreatedAt) >= domain.AlertMailWindow || workspace == nil || endpoint == nil:
		return table.Drop(&m), true
	case m.ExceedsRateLimit(table.List(m.Workspace), now):
		logger.Warn("an alert mail exceeds the workspace's rate limit, and is dropped")
		return table.Drop(&m), true
	}
	if err := s.Mailer.send(ctx, &m, workspace, endpoint); isRecipientRejected(err) {
		logger.Warn("the mail server rejected an alert mail", "error", err)
	} else if err != nil {
		logger.Warn("cannot send an alert mail; retrying in a minute", "error", err)
		s.retryAt[m.To] = time.Now().Add(retryDelay)
		return change, false
	}
	m.SentAt = now.UTC()
	return table.Put(&m), true
}

func isRecipientRejected(err error) bool {
	sendErr, ok := errors.AsType[*mail.SendError](err)
	return ok && sendErr.Reason == mail.ErrSMTPRcptTo && sendErr.ErrorCode() >= 500
}
