package store

import (
	"bytes"
	"encoding/binary"
	"time"
)

// Table is the second byte of a key.
type Table byte

// A key is a partition, a table, and then big-endian numbers and text. Ids
// increase with time, so most tables are only appended to. Brackets mark the
// position of an item in a list.
const (
	tableState Table = 'S' // → checkpoint and positions

	TableEvent           Table = 'e' // [seq] → routing and envelope
	TableTimeline        Table = 'w' // workspace, [seq] → hash of data.id, type
	TableAudit           Table = 'a' // the same, for audit events only; the operator's list has all of them
	TableSeen            Table = 's' // workspace, event id → seq, time
	TableDuplicate       Table = 'u' // seq, id → time, conflict
	TableErasedResponse  Table = 'Z' // delivery, attempt number
	TableErasure         Table = 'x' // seq, extent → time, until it is purged
	TableErasedWorkspace Table = 'X' // workspace → seq, the same time
	TableDeferred        Table = 'f' // workspace, seq, for events that await routing
	TableRouting         Table = 'g' // seq → deferred routing
	TableSequence        Table = 'n' // workspace → last sequence, time
	TableBackfilled      Table = 'k' // [seq] → routing and envelope, of an event from an archive
	TableBackfilledID    Table = 'K' // workspace, event id, 0, seq
	TableRejected        Table = 'j' // id → record

	TableRow      Table = 'd' // endpoint, [id] → newest row
	TableHistory  Table = 'h' // endpoint, id, version → older row with an attempt
	TableIndex    Table = 'i' // endpoint, class, type, 0, [id]
	TableUnrouted Table = 'r' // seq, endpoint, id, for deliveries that the router did not create
	TableBacklog  Table = 'b' // endpoint → workspace, pending count

	TableQueue Table = 'q' // endpoint, [due, id]
	TableOrder Table = 'o' // endpoint, order key, id, for pending ordered deliveries
	TableHead  Table = 'O' // endpoint, order key → id and due time of the one in the queue

	TableAttemptStats Table = 't' // hour, endpoint → totals
	TableClicks       Table = 'c' // window's end, workspace, link, window's start → count
)

// identityKey belongs to no partition: table 0 is not in use.
var identityKey = []byte{0, 0}

// Keys builds the keys of one partition.
type Keys byte

// Key returns a new key.
func (k Keys) Key(table Table, numbers ...int64) []byte {
	return k.AppendKey(make([]byte, 0, 2+8*len(numbers)+8), table, numbers...)
}

// AppendKey appends a key to b.
func (k Keys) AppendKey(b []byte, table Table, numbers ...int64) []byte {
	return AppendNumbers(append(b, byte(k), byte(table)), numbers...)
}

// AppendNumbers appends numbers to a key or a value.
func AppendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.BigEndian.AppendUint64(b, uint64(n))
	}
	return b
}

// Number returns the ith number of a value.
func Number(value []byte, i int) int64 { return int64(binary.BigEndian.Uint64(value[8*i:])) }

// KeyNumber returns the ith number of a key.
func KeyNumber(key []byte, i int) int64 { return Number(key[2:], i) }

// Time converts stored Unix milliseconds.
func Time(millis int64) time.Time { return time.UnixMilli(millis).UTC() }

// Range is the keys from Lower up to, but not including, Upper.
type Range struct{ Lower, Upper []byte }

// WithPrefix returns the keys that start with prefix.
func WithPrefix(prefix []byte) Range {
	upper := bytes.Clone(prefix)
	for upper[len(upper)-1] == 0xff {
		upper = upper[:len(upper)-1]
	}
	upper[len(upper)-1]++
	return Range{prefix, upper}
}

// Between returns the keys whose next number after prefix is in [from, to).
func Between(prefix []byte, from, to int64) Range {
	return Range{AppendNumbers(bytes.Clone(prefix), from), AppendNumbers(bytes.Clone(prefix), max(from, to))}
}
