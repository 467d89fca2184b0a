// Package record holds the versioned formats of what Hooklog writes to its
// log. Records that are written for every event are binary: a format version,
// a kind, then varints and length-prefixed bytes. Settings are JSON.
package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/hooklog/hooklog/domain"
)

// Version is the format of JSON records, and of binary ones that use no field of format 2.
const Version = 1

// LatestVersion is the newest binary format.
const LatestVersion = 2

// The record headers that Hooklog writes.
const (
	// RoutingHeader, on the firehose, holds what the router decided.
	RoutingHeader = "hooklog-routing"
	// SequenceHeader, on the firehose, holds Event.Sequence in decimal.
	SequenceHeader = "hooklog-sequence"
	// AcceptedHeader, on an input topic, is an encryption.Keyring tag of the value: proof
	// that Hooklog has already checked and scrubbed the event.
	AcceptedHeader = "hooklog-accepted"
)

// Errors in reading a record.
var (
	ErrFormat  = errors.New("the record has a format that this release does not know; upgrade Hooklog")
	ErrCorrupt = errors.New("the record is damaged")
)

// kind is a binary record's second byte.
type kind byte

const (
	kindRouting kind = iota + 1
	kindRow
	kindDuplicate
	kindErasure
	kindCheckpoint
	kindResponse
	kindDeferredRouting
	kindBackfilled
)

func hasKind(b []byte, k kind) bool { return len(b) > 1 && kind(b[1]) == k }

type encoder []byte

func newEncoder(b []byte, k kind) encoder { return append(b, Version, byte(k)) }

func newEncoderV2(b []byte, k kind) encoder { return append(b, 2, byte(k)) }

func (e *encoder) int(v int64)    { *e = binary.AppendVarint(*e, v) }
func (e *encoder) count(n int)    { e.int(int64(n)) }
func (e *encoder) text(s string)  { e.count(len(s)); *e = append(*e, s...) }
func (e *encoder) bytes(b []byte) { e.count(len(b)); *e = append(*e, b...) }

func (e *encoder) flag(set bool) {
	if set {
		e.int(1)
	} else {
		e.int(0)
	}
}

func (e *encoder) time(t time.Time) {
	if t.IsZero() {
		e.int(0)
	} else {
		e.int(t.UnixMilli())
	}
}

func (e *encoder) headers(hs domain.Headers) {
	e.count(len(hs))
	for _, h := range hs {
		e.text(h.Name)
		e.text(h.Value)
	}
}

// decoder yields zeros after its first error, so callers check once, at the end.
type decoder struct {
	b       []byte
	version byte
	err     error
}

func newDecoder(b []byte, k kind) decoder {
	switch {
	case len(b) < 2:
		return decoder{err: ErrCorrupt}
	case b[0] < Version || b[0] > LatestVersion || kind(b[1]) != k:
		return decoder{err: fmt.Errorf("version %d, kind %d: %w", b[0], b[1], ErrFormat)}
	}
	return decoder{b: b[2:], version: b[0]}
}

func (d *decoder) fail() {
	if d.b = nil; d.err == nil {
		d.err = ErrCorrupt
	}
}

func (d *decoder) int() int64 {
	v, n := binary.Varint(d.b)
	if n <= 0 {
		d.fail()
		return 0
	}
	d.b = d.b[n:]
	return v
}

// upTo reads a number from 0 to limit.
func (d *decoder) upTo(limit int) int {
	v := d.int()
	if v < 0 || v > int64(limit) {
		d.fail()
		return 0
	}
	return int(v)
}

// count reads the length of something that follows, so it cannot exceed what is left.
func (d *decoder) count() int { return d.upTo(len(d.b) - 1) }

func (d *decoder) bytes() []byte {
	n := d.count()
	if n == 0 || n > len(d.b) {
		if n > 0 {
			d.fail()
		}
		return nil
	}
	b := d.b[:n:n]
	d.b = d.b[n:]
	return b
}

func (d *decoder) text() string { return string(d.bytes()) }
func (d *decoder) flag() bool   { return d.upTo(1) == 1 }

func (d *decoder) time() time.Time {
	if ms := d.int(); ms != 0 {
		return time.UnixMilli(ms).UTC()
	}
	return time.Time{}
}

func (d *decoder) headers() (hs domain.Headers) {
	for n := d.count(); n > 0 && d.err == nil; n-- {
		hs = append(hs, domain.Header{Name: d.text(), Value: d.text()})
	}
	return hs
}
