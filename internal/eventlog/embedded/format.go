package embedded

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// format numbers the layout below. STREAM is the topic, a zero byte and the
// partition in two bytes; numbers in keys are big-endian.
//
//	m               the log's meta, as JSON
//	s STREAM        the offset that the stream was truncated to
//	c STREAM END    a chunk: the consecutive records that end just before END
//	k STREAM KEY    on a compacted topic, the offset of KEY's last record
//
// A chunk is a count and that many records. A record is its time in
// milliseconds since the one before (the first, since 1970), its key, its
// value, a count of headers, and their keys and values. Numbers are varints,
// and bytes follow their length plus one, so that zero stands for nil.
//
// A chunk of a compacted topic holds one record, and is deleted by the batch
// that writes the key's next, or by sweepTombstones. A chunk without records
// stands for the offsets before END that a repair found missing.
const format = 1

// A chunk is read whole, so it closes at this size. A larger record is alone.
const maxChunkBytes = 32 << 10

var (
	metaKey    = []byte("m")
	errCorrupt = fmt.Errorf(`%w: a chunk is invalid; run "hooklog check"`, eventlog.ErrDamaged)
)

func streamKey(kind byte, id eventlog.Stream) []byte {
	key := append(append([]byte{kind}, id.Topic...), 0)
	key = binary.BigEndian.AppendUint16(key, uint16(id.Partition))
	return key[:len(key):len(key)]
}

func appendOffset(b []byte, offset int64) []byte {
	return binary.BigEndian.AppendUint64(b, uint64(offset))
}

// offsetIn returns the offset that b ends with.
func offsetIn(b []byte) int64 { return int64(binary.BigEndian.Uint64(b[len(b)-8:])) }

// sizeOf estimates the memory that a record takes, which exceeds its encoding.
func sizeOf(r *eventlog.Record) int {
	n := 128 + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += 40 + len(h.Key) + len(h.Value)
	}
	return n
}

func sizeOfAll(records []*eventlog.Record) int {
	size := 0
	for _, r := range records {
		size += sizeOf(r)
	}
	return size
}

func pointTo(records []eventlog.Record) []*eventlog.Record {
	pointers := make([]*eventlog.Record, len(records))
	for i := range records {
		pointers[i] = &records[i]
	}
	return pointers
}

// chunkLen returns how many of the records go into the next chunk.
func chunkLen(records []*eventlog.Record) int {
	size := 0
	for i := range records {
		if size += sizeOf(records[i]); size > maxChunkBytes && i > 0 {
			return i
		}
	}
	return len(records)
}

func appendChunk(b []byte, records []*eventlog.Record) []byte {
	b = binary.AppendUvarint(b, uint64(len(records)))
	var last int64
	for _, r := range records {
		ms := r.Time.UnixMilli()
		b, last = binary.AppendVarint(b, ms-last), ms
		b = appendBytes(appendBytes(b, r.Key), r.Value)
		b = binary.AppendUvarint(b, uint64(len(r.Headers)))
		for _, h := range r.Headers {
			b = append(binary.AppendUvarint(b, uint64(len(h.Key))+1), h.Key...)
			b = appendBytes(b, h.Value)
		}
	}
	return b
}

func appendBytes(b, field []byte) []byte {
	if field == nil {
		return append(b, 0)
	}
	return append(binary.AppendUvarint(b, uint64(len(field))+1), field...)
}

// chunkTime returns the time of a chunk's first record, in milliseconds.
func chunkTime(chunk []byte) int64 {
	d := decoder{rest: chunk}
	d.count()
	return d.varint()
}

// decodeChunk appends those of the chunk's records that lie at or after from.
// They point into chunk.
func decodeChunk(out []eventlog.Record, chunk []byte, id eventlog.Stream, from, end int64) ([]eventlog.Record, error) {
	d := decoder{rest: chunk}
	var ms int64
	for offset := end - int64(d.count()); offset < end && !d.bad; offset++ {
		ms += d.varint()
		r := eventlog.Record{Stream: id, Offset: offset, Time: time.UnixMilli(ms)}
		r.Key, r.Value, r.Headers = d.bytes(), d.bytes(), d.headers()
		if offset >= from {
			out = append(out, r)
		}
	}
	if d.bad || len(d.rest) > 0 {
		return nil, errCorrupt
	}
	return out, nil
}

// decoder yields zeros once its input has proved bad.
type decoder struct {
	rest []byte
	bad  bool
	// last is the previous record's headers, whose keys the next tends to repeat.
	last []eventlog.Header
}

func (d *decoder) fail() { d.rest, d.bad = nil, true }

func (d *decoder) varint() int64 {
	v, n := binary.Varint(d.rest)
	if n <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

// count reads a number that the remaining input bounds.
func (d *decoder) count() int {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 || v > uint64(len(d.rest)-n+1) {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return int(v)
}

func (d *decoder) bytes() []byte {
	n := d.count() - 1
	if n < 0 {
		return nil
	}
	field := d.rest[:n:n]
	d.rest = d.rest[n:]
	return field
}

func (d *decoder) headers() []eventlog.Header {
	n := d.count()
	if n == 0 {
		return nil
	}
	headers := make([]eventlog.Header, n)
	for i := range headers {
		if key := d.bytes(); i < len(d.last) && d.last[i].Key == string(key) {
			headers[i].Key = d.last[i].Key
		} else {
			headers[i].Key = string(key)
		}
		headers[i].Value = d.bytes()
	}
	d.last = headers
	return headers
}
