package embedded

import (
	"bytes"
	"errors"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// valueReader reads the values of one stream's records by offset.
type valueReader struct {
	log    *Log
	stream *stream
	// values point into chunk, and are those of the records from first on.
	chunk  []byte
	values [][]byte
	first  int64
	isUsed bool
}

// NewValueReader implements eventlog.ValueSource.
func (l *Log) NewValueReader(id eventlog.Stream) func(offset int64) ([]byte, error) {
	return (&valueReader{log: l, stream: l.streams[id]}).read
}

func (r *valueReader) read(offset int64) (value []byte, err error) {
	if i := offset - r.first; i >= 0 && i < int64(len(r.values)) {
		return bytes.Clone(r.values[i]), nil
	}
	err = r.log.withStore(func() (err error) {
		value, err = r.readChunk(offset)
		return err
	})
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	if value == nil && err == nil && offset >= r.stream.start {
		err = eventlog.Damage{Missing: []eventlog.Range{{Stream: r.stream.id, From: offset, To: offset + 1}}}.Err()
	}
	return value, err
}

func (r *valueReader) readChunk(offset int64) (value []byte, err error) {
	it, err := r.log.db.NewIter(r.stream.chunks(offset, offset+maxChunkBytes)) // no chunk has that many records
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	if !it.First() {
		return nil, nil
	}
	chunk, err := readValue(it)
	if err != nil {
		return nil, err
	}
	// Most readers serve one lookup, and a larger chunk holds one record.
	isKept := r.isUsed && len(chunk) <= maxChunkBytes
	if r.isUsed = true; isKept {
		r.chunk = append(r.chunk[:0], chunk...)
		chunk = r.chunk
	}
	r.values, err = decodeValues(r.values[:0], chunk)
	if r.first = offsetIn(it.Key()) - int64(len(r.values)); offset >= r.first {
		value = bytes.Clone(r.values[offset-r.first])
	}
	if !isKept {
		r.values = r.values[:0]
	}
	return value, err
}

// decodeValues is decodeChunk for the values alone.
func decodeValues(values [][]byte, chunk []byte) ([][]byte, error) {
	d := decoder{rest: chunk}
	for n := d.count(); n > 0 && !d.bad; n-- {
		_, _ = d.varint(), d.bytes()
		values = append(values, d.bytes())
		for range 2 * d.count() {
			d.bytes()
		}
	}
	if d.bad || len(d.rest) > 0 {
		return nil, errCorrupt
	}
	return values, nil
}
