package commands

import (
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections/metadata"
	"github.com/hooklog/hooklog/schemas/catalog"
)

// HoldWrite is the input of PutHold.
type HoldWrite struct {
	By
	Hold domain.Hold
}

// PutHold replaces the operator's hold; a zero one releases it. It runs on partition 0.
var PutHold = txn.Define("hold.put", func(tx *txn.Tx, in HoldWrite) (*domain.Hold, error) {
	h, verb := &in.Hold, "released"
	if h.All || len(h.Types) > 0 {
		verb, h.Since = "held", tx.Now
	}
	tx.Put(tx.Metadata.Holds.Put(h))
	in.Audit(tx, "sending", "operator", verb, txn.Diff(tx, tx.Metadata.Hold(), h))
	return h, nil
})

// AuditEntry is the input of Audit.
type AuditEntry struct {
	By
	Target  txn.Target
	Verb    string
	Changes txn.Changes
}

// Audit records an action that takes many commits, or none.
var Audit = txn.Define("audit", func(tx *txn.Tx, in AuditEntry) (None, error) {
	tx.Audit(in.Workspace, in.Actor, in.Target, in.Verb, in.Changes)
	return None{}, nil
})

// MaxCustomTypes bounds the catalogue, which every node holds in memory.
const MaxCustomTypes = 5000

// TypeWrite is the input of PutType and DeleteType, which run on partition 0.
type TypeWrite struct {
	By
	Type catalog.Type
}

// PutType adds or replaces a checked type, and reports whether it is new.
var PutType = txn.Define("type.put", func(tx *txn.Tx, in TypeWrite) (bool, error) {
	_, known := tx.Metadata.Catalog().Get(in.Type.Name)
	if !known && len(tx.Metadata.Types.List(domain.Operator)) >= MaxCustomTypes {
		return false, domain.NewError(domain.Forbidden, "the catalogue already has %d custom types; delete one first", MaxCustomTypes)
	}
	in.Type.CreatedAt, in.Type.UpdatedAt = tx.Now, tx.Now
	if stored := tx.Metadata.Types.Get(domain.Operator, in.Type.Name); stored != nil {
		in.Type.CreatedAt = stored.CreatedAt
	}
	tx.Put(tx.Metadata.Types.Put(&in.Type))
	in.Audit(tx, "event_type", in.Type.Name, "saved", nil)
	return !known, nil
})

// DeleteType removes a custom type. Endpoints that name it keep getting it.
var DeleteType = txn.Define("type.delete", func(tx *txn.Tx, in TypeWrite) (None, error) {
	if tx.Metadata.Types.Get(domain.Operator, in.Type.Name) == nil {
		return None{}, domain.NewError(domain.NotFound, "no such custom type; built-in types can be replaced but not deleted")
	}
	tx.Put(tx.Metadata.Types.Drop(&in.Type))
	in.Audit(tx, "event_type", in.Type.Name, "deleted", nil)
	return None{}, nil
})

// RulesWrite is the input of PutScrubRules.
type RulesWrite struct {
	By
	Rules metadata.ScrubRules
}

// PutScrubRules replaces the operator's checked rules. It runs on partition 0.
var PutScrubRules = txn.Define("scrub-rules.put", func(tx *txn.Tx, in RulesWrite) (None, error) {
	before := tx.Metadata.ScrubRules.Get(domain.Operator, metadata.SingletonID)
	tx.Put(tx.Metadata.ScrubRules.Put(&in.Rules))
	in.Audit(tx, "scrub_rules", "operator", "saved", txn.Diff(tx, before, &in.Rules))
	return None{}, nil
})
