package eventlog

// Streams returns one partition's stream of each topic.
func Streams(topics []string, partition int) []Stream {
	streams := make([]Stream, len(topics))
	for i, name := range topics {
		streams[i] = Stream{Topic: name, Partition: partition}
	}
	return streams
}

// PositionsOf returns each stream's position, given one partition's offsets by topic.
func PositionsOf(offsets map[string]int64, streams []Stream) Positions {
	positions := Positions{}
	for _, s := range streams {
		positions[s] = offsets[s.Topic]
	}
	return positions
}

// ByTopic returns one partition's positions as offsets by topic.
func (p Positions) ByTopic() map[string]int64 {
	offsets := map[string]int64{}
	for s, offset := range p {
		offsets[s.Topic] = offset
	}
	return offsets
}

// ReachedBy reports whether one partition's offsets by topic are at or past every position of p.
func (p Positions) ReachedBy(offsets map[string]int64) bool {
	for s, offset := range p {
		if offsets[s.Topic] < offset {
			return false
		}
	}
	return true
}
