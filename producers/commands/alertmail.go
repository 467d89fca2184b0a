package commands

import (
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/txn"
)

// QueueAlertMail queues one mail of this alert type for each of e's alert_emails.
func QueueAlertMail(tx *txn.Tx, e *domain.Endpoint, alertType string) {
	table := tx.Metadata.AlertMails
	if len(e.Options.AlertEmails) == 0 || e.Deleted() || len(table.List(e.Workspace)) >= domain.MaxStoredMails {
		return
	}
	for _, address := range e.Options.AlertEmails {
		tx.Put(table.Put(&domain.AlertMail{ID: tx.NextID(), Workspace: e.Workspace, Endpoint: e.ID, Type: alertType, To: address, CreatedAt: tx.Now}))
	}
}
