package embedded

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/internal/eventlog"
	lt "github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

const sampleCount = 200

// sampleValue is incompressible and large enough to go to a blob file.
func sampleValue(offset int64) []byte {
	value := make([]byte, 1200)
	_, _ = rand.NewChaCha8([32]byte{byte(offset), byte(offset >> 8)}).Read(value)
	return value
}

// writeSampleLog returns the directory of a closed log with sampleCount records
// on lt.In and one on lt.State. With flushEvery 0 they are all in the WAL.
func writeSampleLog(t *testing.T, flushEvery int64) string {
	dir := filepath.Join(t.TempDir(), "log")
	l := open(t, nil, dir)
	lt.Check(t, l.Close())
	l = open(t, nil, dir) // only a store's first WAL lacks sync offsets
	lt.Append(t, l, lt.State, "setting")
	for offset := range int64(sampleCount) {
		lt.Check(t, l.Append(t.Context(), []eventlog.Record{{Stream: lt.In, Value: sampleValue(offset)}}))
		if flushEvery > 0 && (offset+1)%flushEvery == 0 {
			lt.Check(t, l.db.Flush())
		}
	}
	lt.Check(t, l.Close())
	return dir
}

func listFiles(dir, extension string) []string {
	return assert.Must(filepath.Glob(filepath.Join(dir, "*"+extension)))
}

func readFiles(dir string) map[string]string {
	contents := map[string]string{}
	for _, path := range listFiles(dir, "") {
		contents[path] = string(assert.Must(os.ReadFile(path)))
	}
	return contents
}

func flipBitAt(fraction float64) func(path string) error {
	return func(path string) error {
		content := assert.Must(os.ReadFile(path))
		content[int(fraction*float64(len(content)-1))] ^= 4
		return os.WriteFile(path, content, 0o600)
	}
}

func cutLastTenth(path string) error {
	return os.Truncate(path, assert.Must(os.Stat(path)).Size()*9/10)
}

func checkLog(t *testing.T, dir string) eventlog.Damage {
	t.Helper()
	damage, err := Check(lt.Context(t), config(nil, dir), eventlog.Checker{})
	lt.Check(t, err)
	return damage
}

// repairLog repairs the log, and checks that exactly the records that the
// repair reported as missing are gone. It returns how many of lt.In that is.
func repairLog(t *testing.T, dir string) (lostCount int) {
	t.Helper()
	before := readFiles(dir)
	repair, err := PrepareRepair(lt.Context(t), config(nil, dir), eventlog.Checker{})
	lt.Check(t, err)
	assert.True(t, fmt.Sprint(readFiles(dir)) == fmt.Sprint(before), "PrepareRepair changed the log")
	_, err = repair.Commit()
	lt.Check(t, err)
	lt.Check(t, checkLog(t, dir).Err())

	l := open(t, nil, dir)
	var expected, actual []int64
	for offset := range int64(sampleCount) {
		if !slices.ContainsFunc(repair.Missing, func(r eventlog.Range) bool { return r.Stream == lt.In && r.From <= offset && offset < r.To }) {
			expected = append(expected, offset)
		}
	}
	for _, r := range lt.ReadAll(t, l, lt.In) {
		assert.True(t, slices.Equal(r.Value, sampleValue(r.Offset)), "record %d changed", r.Offset)
		actual = append(actual, r.Offset)
	}
	assert.Equal(t, actual, expected)
	assert.Equal(t, lt.Append(t, l, lt.In, "next")[0].Offset, sampleCount, "next offset")
	lt.Append(t, l, lt.State, "setting")
	lt.ExpectValues(t, lt.ReadAll(t, l, lt.State), "setting")
	return sampleCount - len(actual)
}

func TestADamagedWALStopsOpenUntilRepaired(t *testing.T) {
	for name, test := range map[string]struct {
		damage    func(path string) error
		message   string
		lostCount int
	}{
		"tail cut":          {cutLastTenth, "missing: events.in/0 offsets 179 to 199", 21},
		"removed":           {os.Remove, "missing: events.in/0 offsets 0 to 199", sampleCount},
		"bit in the middle": {flipBitAt(0.5), "WAL", 1},
		"bit near the end":  {flipBitAt(0.98), "missing: events.in/0 offsets 19", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := writeSampleLog(t, 0)
			lt.Check(t, test.damage(slices.Max(listFiles(dir, ".log"))))
			before := readFiles(dir)
			_, err := Open(config(nil, dir))
			lt.ExpectError(t, err, eventlog.ErrDamaged)
			assert.Contains(t, err.Error(), test.message, "hooklog repair")
			assert.ErrorContains(t, checkLog(t, dir).Err(), test.message)
			assert.True(t, fmt.Sprint(readFiles(dir)) == fmt.Sprint(before), "Open or Check changed the log")
			assert.Equal(t, repairLog(t, dir), test.lostCount, "lost records")
		})
	}
}

func TestTheWatermarkFollowsCommitsWithoutAClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := vfs.NewCrashableMem()
		lt.Append(t, open(t, files, "log"), lt.In, "a", "b")
		time.Sleep(2 * watermarkDelay)
		killed := files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(1, 1))})
		lt.Check(t, killed.Remove("log/000002.log"))
		_, err := Open(config(killed, "log"))
		assert.ErrorContains(t, err, "missing: events.in/0 offsets 0 to 1")
	})
}

func TestADamagedFileIsNamedAndTheRestIsKept(t *testing.T) {
	for name, test := range map[string]struct {
		extension string
		damage    func(path string) error
		maxLost   int
	}{
		"blob value":    {".blob", flipBitAt(0), 30},
		"blob footer":   {".blob", flipBitAt(1), 50},
		"blob cut":      {".blob", cutLastTenth, 50},
		"blob removed":  {".blob", os.Remove, 50},
		"table keys":    {".sst", flipBitAt(0), 50},
		"table footer":  {".sst", flipBitAt(1), 50},
		"table removed": {".sst", os.Remove, 50},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := writeSampleLog(t, 50)
			lt.Check(t, checkLog(t, dir).Err())
			path := listFiles(dir, test.extension)[2]
			lt.Check(t, test.damage(path))
			assert.ErrorContains(t, checkLog(t, dir).Err(), path)
			lost := repairLog(t, dir)
			assert.True(t, lost > 0 && lost <= test.maxLost, "lost %d records, expected 1 to %d", lost, test.maxLost)
		})
	}
}

func TestRepairKeepsTheIntactBlocksOfADamagedTable(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "log")
	cfg := config(nil, dir)
	cfg.TuneOptions = func(options *pebble.Options) { options.Levels[0].BlockSize = 256 }
	l := assert.Must(Open(cfg))
	for offset := range int64(sampleCount) {
		lt.Check(t, l.Append(t.Context(), []eventlog.Record{{Stream: lt.In, Value: sampleValue(offset)}}))
	}
	lt.Check(t, l.db.Flush())
	lt.Check(t, l.Close())
	lt.Check(t, flipBitAt(0.3)(listFiles(dir, ".sst")[0]))
	lost := repairLog(t, dir)
	assert.True(t, lost > 0 && lost < sampleCount/5, "lost %d records", lost)
}

func TestABackupOfADamagedLogFailsWithTheFileName(t *testing.T) {
	dir := writeSampleLog(t, 50)
	l := open(t, nil, dir)
	path := listFiles(dir, ".blob")[0]
	lt.Check(t, flipBitAt(0)(path))
	err := l.Backup(dir + "-backup")
	lt.ExpectError(t, err, eventlog.ErrDamaged)
	assert.ErrorContains(t, err, path)
}

func TestAReaderReportsAGapAndDoesNotSkipIt(t *testing.T) {
	l := open(t, vfs.NewMem(), "log")
	for _, value := range []string{"a", "b", "c"} {
		lt.Append(t, l, lt.In, value)
	}
	lt.Check(t, l.db.Delete(l.streams[lt.In].chunkKey(2), pebble.Sync))
	_, err := lt.Follow(t, l, eventlog.Positions{lt.In: 0}).Poll(lt.Context(t))
	assert.ErrorContains(t, err, "missing: events.in/0 offsets 1 to 1")
}

func TestOpenFinishesAnInterruptedRepair(t *testing.T) {
	dir := writeSampleLog(t, 0)
	lt.Check(t, os.Rename(dir, dir+repairedSuffix))
	assert.Equal(t, len(lt.ReadAll(t, open(t, nil, dir), lt.In)), sampleCount)
}

func TestCheckFindsNoDamageInALogThatIsBeingWritten(t *testing.T) {
	cfg := config(nil, filepath.Join(t.TempDir(), "log"))
	cfg.Logger = slog.New(slog.DiscardHandler)
	cfg.TuneOptions = func(options *pebble.Options) { options.MemTableSize, options.L0CompactionThreshold = 256<<10, 2 }
	l := assert.Must(Open(cfg))
	defer l.Close()
	ctx, cancel := context.WithCancel(lt.Context(t))
	var writer sync.WaitGroup
	defer writer.Wait()
	defer cancel()
	lt.Append(t, l, lt.In, "first")
	writer.Go(func() {
		for i := 0; i < 2000 && l.Append(ctx, lt.Records(lt.In, strings.Repeat("x", 2000))) == nil; i++ {
		}
	})
	for range 5 {
		acknowledged, visited := l.currentWatermark().endOf(lt.In), int64(0)
		damage, err := Check(ctx, cfg, eventlog.Checker{Visit: func(*eventlog.Record) error { visited++; return nil }})
		lt.Check(t, err)
		lt.Check(t, damage.Err())
		assert.True(t, visited >= acknowledged, "visited %d of %d records", visited, acknowledged)
	}
	assert.Equal(t, listFiles(filepath.Dir(cfg.Dir), ""), []string{cfg.Dir})
}

func FuzzWAL(f *testing.F) {
	files := vfs.NewMem()
	lt.Append(f, open(f, files, "log"), lt.In, "a")
	firstWAL := assert.Must(readFile(files, "log/000002.log"))
	assert.Equal(f, len(findIntactBatches(firstWAL, 2)), 2, "batches of the meta and the record")
	f.Add(firstWAL)
	f.Fuzz(func(t *testing.T, wal []byte) {
		size := 0
		for _, batch := range findIntactBatches(wal, 2) {
			size += walShortHeaderSize + len(batch)
		}
		assert.True(t, size <= len(wal), "%d bytes of batches came from %d bytes", size, len(wal))
	})
}
