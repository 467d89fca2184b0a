package events

import (
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/record"
)

// sequences holds each workspace's last sequence number. Retention does not delete them.
type sequences struct {
	last  map[domain.WorkspaceID]*lastSequence
	dirty []domain.WorkspaceID
}

type lastSequence struct {
	number, atMillis int64
	dirty            bool
}

func (s *sequences) load(r *store.Reader) error {
	*s = sequences{last: map[domain.WorkspaceID]*lastSequence{}}
	return r.ScanPrefix(r.Key(store.TableSequence), func(key, value []byte) error {
		s.last[domain.WorkspaceID(store.KeyNumber(key, 0))] = &lastSequence{number: store.Number(value, 0), atMillis: store.Number(value, 1)}
		return nil
	})
}

func (s *sequences) applyEvent(e *record.Event) {
	if e.Sequence == 0 {
		return // it must not postpone the expiry of the last number
	}
	last := s.last[e.Workspace]
	if last == nil {
		last = &lastSequence{}
		s.last[e.Workspace] = last
	}
	if !last.dirty {
		s.dirty = append(s.dirty, e.Workspace)
	}
	*last = lastSequence{max(last.number, e.Sequence), e.At.UnixMilli(), true}
}

func (s *sequences) flush(t *store.Partition) {
	var key, value []byte
	for _, workspace := range s.dirty {
		last := s.last[workspace]
		key, value = t.AppendKey(key[:0], store.TableSequence, int64(workspace)), store.AppendNumbers(value[:0], last.number, last.atMillis)
		t.Set(key, value)
		last.dirty = false
	}
	s.dirty = s.dirty[:0]
}

// GetLastSequence returns the sequence number of a workspace's last applied event, or 0.
func (m *Model) GetLastSequence(workspace domain.WorkspaceID) int64 {
	m.tables.Lock()
	defer m.tables.Unlock()
	if last := m.sequences.last[workspace]; last != nil {
		return last.number
	}
	return 0
}

// ListExpiringSequences returns the last sequence number of each workspace that has no event at or after cutoff.
func (m *Model) ListExpiringSequences(cutoff time.Time) map[domain.WorkspaceID]int64 {
	m.tables.Lock()
	defer m.tables.Unlock()
	expiring := map[domain.WorkspaceID]int64{}
	for workspace, last := range m.sequences.last {
		if last.atMillis < cutoff.UnixMilli() {
			expiring[workspace] = last.number
		}
	}
	return expiring
}
