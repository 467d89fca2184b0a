package embedded

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// rewriteWALs replaces each WAL in dir by one that holds its intact batches.
// Pebble's own reader stops at the first damaged byte.
func rewriteWALs(fs vfs.FS, dir string) error {
	names, err := fs.List(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		stem, isWAL := strings.CutSuffix(name, ".log")
		number, err := strconv.ParseUint(stem, 10, 64)
		if !isWAL || err != nil {
			continue
		}
		content, err := readFile(fs, fs.PathJoin(dir, name))
		if err != nil {
			return err
		}
		var rewritten bytes.Buffer
		writer := record.NewWriter(&rewritten)
		for _, batch := range findIntactBatches(content, uint32(number)) {
			if _, err := writer.WriteRecord(batch); err != nil {
				return err
			}
		}
		if err := errors.Join(writer.Close(), replaceFile(fs, fs.PathJoin(dir, name), rewritten.Bytes())); err != nil {
			return err
		}
	}
	return nil
}

// The WAL format, as Pebble's package record documents it. A batch is split
// into fragments that do not cross blocks. A fragment's header is its checksum
// (4 bytes), length (2), type (1) and WAL number (4). Types 5 to 8 are a whole
// batch and its first, middle and last fragment. So are types 9 to 12, whose
// header ends with a sync offset (8); a store's first WAL has the former.
const (
	walShortHeaderSize = 11
	walLongHeaderSize  = 19
)

type walFragment struct {
	payload         []byte
	size            int
	isFirst, isLast bool
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// findIntactBatches returns the batches of a WAL whose fragments all pass their checksums.
func findIntactBatches(wal []byte, number uint32) (batches [][]byte) {
	var batch []byte
	inBatch := false
	for position := 0; position < len(wal); {
		fragment, ok := parseFragment(wal[position:], number)
		if !ok {
			// Damage, or the padding of a block, which never follows an unfinished batch.
			inBatch, position = false, position+1
			continue
		}
		if position += fragment.size; fragment.isFirst {
			batch, inBatch = nil, true
		}
		if batch = append(batch, fragment.payload...); inBatch && fragment.isLast {
			batches, inBatch = append(batches, batch), false
		}
	}
	return batches
}

func parseFragment(b []byte, number uint32) (_ walFragment, ok bool) {
	if len(b) < walShortHeaderSize || b[6] < 5 || b[6] > 12 || binary.LittleEndian.Uint32(b[7:]) != number {
		return walFragment{}, false
	}
	headerSize, kind := walShortHeaderSize, (b[6]-5)%4
	if b[6] >= 9 {
		headerSize = walLongHeaderSize
	}
	size := headerSize + int(binary.LittleEndian.Uint16(b[4:]))
	if size > len(b) {
		return walFragment{}, false
	}
	sum := crc32.Checksum(b[6:size], castagnoli)
	masked := (sum>>15 | sum<<17) + 0xa282ead8
	return walFragment{b[headerSize:size], size, kind <= 1, kind == 0 || kind == 3}, masked == binary.LittleEndian.Uint32(b)
}
