package embedded

import (
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/internal/eventlog"
	lt "github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestAValueReaderFindsEveryOffsetInAnyOrder(t *testing.T) {
	l := open(t, vfs.NewMem(), "log")
	var values []string
	for i := range 300 {
		values = append(values, strings.Repeat(strconv.Itoa(i), 1+i%7*i*10))
	}
	records := lt.Records(lt.Out, values...)
	records[5].Headers = []eventlog.Header{{Key: "name", Value: []byte("value")}}
	assert.NoError(t, l.Append(t.Context(), records))
	assert.NoError(t, l.Truncate(t.Context(), eventlog.Positions{lt.Out: 3}))
	values[0], values[1], values[2] = "", "", ""
	for _, step := range []int{1, 299, 77} {
		read := l.NewValueReader(lt.Out)
		for i := range values {
			offset := i * step % len(values)
			assert.Equal(t, string(assert.Must(read(int64(offset)))), values[offset])
		}
	}
}

func TestAValueReaderReportsAMissingRecordAsDamage(t *testing.T) {
	l := open(t, vfs.NewMem(), "log")
	lt.Append(t, l, lt.Out, "lost")
	lt.Append(t, l, lt.Out, "kept")
	assert.NoError(t, l.db.Delete(l.streams[lt.Out].chunkKey(1), pebble.Sync))
	_, err := l.NewValueReader(lt.Out)(0)
	lt.ExpectError(t, err, eventlog.ErrDamaged)
}
