// Package pebblefile lets tests search the files of a Pebble store for bytes that compression hides.
package pebblefile

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"path"

	"github.com/cockroachdb/pebble/v2/sstable/block"

	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// Decode returns a file's bytes and, for a Pebble table or blob file, each of
// its blocks decompressed, live or not. A block ends where its checksum matches.
func Decode(name string, content []byte) []byte {
	decoded := bytes.Clone(content)
	if extension := path.Ext(name); extension != ".sst" && extension != ".blob" {
		return decoded
	}
	table := crc32.MakeTable(crc32.Castagnoli)
	for start, end, sum := 0, 0, uint32(0); end+block.TrailerLen <= len(content); end++ {
		if sum = crc32.Update(sum, table, content[end:end+1]); bits.RotateLeft32(sum, -15)+0xa282ead8 != binary.LittleEndian.Uint32(content[end+1:]) {
			continue
		}
		if compression := block.CompressionIndicator(content[end]); compression != block.NoCompressionIndicator {
			plain := make([]byte, assert.Must(block.DecompressedLen(compression, content[start:end])))
			if block.DecompressInto(compression, content[start:end], plain) != nil {
				panic("cannot decompress a block of " + name)
			}
			decoded = append(decoded, plain...)
		}
		start, end, sum = end+block.TrailerLen, end+block.TrailerLen-1, 0
	}
	return decoded
}
