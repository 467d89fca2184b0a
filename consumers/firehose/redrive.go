package firehose

import (
	"strconv"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/schemas/encryption"
	"github.com/hooklog/hooklog/schemas/record"
)

// Redriving is the input of Redrive.
type Redriving struct {
	Actor txn.Actor
	ID    int64
}

// Redrive reads a rejected record again and publishes it, returning its event's
// id. If it still cannot be used, the error says why and the record stays.
var Redrive = txn.Define("rejected.redrive", func(tx *txn.Tx, in Redriving) (string, error) {
	found, err := projections.Read(tx.Store, func(v *projections.View) ([]record.Rejected, error) { return v.Events.ListRejected(in.ID+1, 1) })
	if err != nil {
		return "", err
	} else if len(found) == 0 || found[0].ID != in.ID {
		return "", domain.NewError(domain.NotFound, "no such rejected record; it may have been re-driven already, or have passed retention")
	}
	rejected := found[0]
	original, err := decryptRejected(tx, rejected)
	if err != nil {
		return "", err
	}
	e, err := parseForeign(tx, original)
	if err == nil {
		err = checkForeign(tx, e)
	}
	if err != nil {
		return "", domain.NewError(domain.Invalid, "the record still cannot be used: %v", err)
	}
	tx.Append(tx.Accepted(e, tx.Now))
	rejected.RedrivenAt, rejected.Encrypted = tx.Now, nil
	tx.PutRejected(rejected)
	tx.Audit(domain.Operator, in.Actor, txn.Target{Type: "rejected_record", ID: strconv.FormatInt(in.ID, 10)}, "redriven", nil)
	return e.ID, nil
})

func decryptRejected(tx *txn.Tx, r record.Rejected) (*eventlog.Record, error) {
	if r.Encrypted == nil {
		return nil, domain.NewError(domain.Invalid, "the record's id belongs to another event; publish it with an id of its own")
	} else if r.Truncated {
		return nil, domain.NewError(domain.Invalid, "the record was too large to keep whole; have its producer send it again, within the limits")
	}
	plain, err := tx.Keyring.Decrypt(encryption.Rejected, r.Encrypted)
	if err != nil {
		return nil, domain.NewError(domain.Invalid, "the record cannot be read: %v; add that key to HOOKLOG_OLD_SECRET_KEYS", err)
	}
	kept, err := record.DecodeResponse(plain)
	original := &eventlog.Record{Stream: eventlog.Stream{Topic: r.Topic, Partition: r.Partition}, Offset: r.Offset, Time: r.Time, Value: kept.Body}
	for _, h := range kept.Headers {
		original.Headers = append(original.Headers, eventlog.Header{Key: h.Name, Value: []byte(h.Value)})
	}
	return original, err
}
