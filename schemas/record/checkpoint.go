package record

import (
	"maps"
	"slices"
	"time"
)

// CheckpointKey is the key of every checkpoint: only the last one matters.
const CheckpointKey = "checkpoint"

// Offsets gives, for topics of one partition, the next offset to read.
type Offsets map[string]int64

// Checkpoint is the state of a partition's loop. It ends every commit.
type Checkpoint struct {
	// Clock is the commit's time. It never goes back within a partition.
	Clock time.Time
	// Counter is the last id allocated.
	Counter int64
	// Inputs holds the router's input offsets.
	Inputs Offsets
	// InputTopicIDs holds the Kafka ids of the topics that Inputs refers to. Only
	// those of offsets above zero are stored. The map is shared: replace it to change it.
	InputTopicIDs map[string]string
	// RetentionCutoff is the retention limit: what is older no longer exists,
	// whether or not its bytes have been freed yet.
	RetentionCutoff time.Time
	// Released is set when an owner has stopped sending, so that the next
	// need not wait out its lease.
	Released bool
}

// Encode returns the record's value.
func (c Checkpoint) Encode() []byte {
	var identified []string
	for name := range c.InputTopicIDs {
		if c.Inputs[name] > 0 {
			identified = append(identified, name)
		}
	}
	slices.Sort(identified)
	w := newEncoder(make([]byte, 0, 256), kindCheckpoint)
	if identified != nil {
		w = newEncoderV2(w[:0], kindCheckpoint)
	}
	w.time(c.Clock)
	w.int(c.Counter)
	w.time(c.RetentionCutoff)
	w.flag(c.Released)
	if w = c.Inputs.Append(w); identified != nil {
		w.count(len(identified))
		for _, name := range identified {
			w.text(name)
			w.text(c.InputTopicIDs[name])
		}
	}
	return w
}

// DecodeCheckpoint reads a record of the checkpoints topic.
func DecodeCheckpoint(b []byte) (Checkpoint, error) {
	d := newDecoder(b, kindCheckpoint)
	c := Checkpoint{Clock: d.time(), Counter: d.int(), RetentionCutoff: d.time(), Released: d.flag(), Inputs: d.offsets()}
	if d.version >= 2 {
		c.InputTopicIDs = map[string]string{}
		for n := d.count(); n > 0 && d.err == nil; n-- {
			name := d.text()
			c.InputTopicIDs[name] = d.text()
		}
	}
	return c, d.err
}

// Append appends the offsets in the order of their topics' names.
func (o Offsets) Append(b []byte) []byte {
	w := encoder(b)
	w.count(len(o))
	for _, name := range slices.Sorted(maps.Keys(o)) {
		w.text(name)
		w.int(o[name])
	}
	return w
}

// DecodeOffsets reads what Append wrote.
func DecodeOffsets(b []byte) (Offsets, error) {
	d := decoder{b: b}
	o := d.offsets()
	return o, d.err
}

func (d *decoder) offsets() Offsets {
	o := Offsets{}
	for n := d.count(); n > 0 && d.err == nil; n-- {
		name := d.text()
		o[name] = d.int()
	}
	return o
}
