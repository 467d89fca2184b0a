package destination

import (
	"hash/maphash"
	"sync"
)

// maxIDs bounds an idSet to about 2 MB.
const maxIDs = 100_000

// idSet remembers document ids by their hashes. When full it forgets one at
// random, so a backlog that is larger than it still drains.
type idSet struct {
	mu     sync.Mutex
	hashes map[uint64]struct{}
}

var idSeed = maphash.MakeSeed()

func (s *idSet) has(id []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.hashes[maphash.Bytes(idSeed, id)]
	return ok
}

// add reports whether the id is new.
func (s *idSet) add(id []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	hash := maphash.Bytes(idSeed, id)
	if _, ok := s.hashes[hash]; ok {
		return false
	}
	if s.hashes == nil {
		s.hashes = map[uint64]struct{}{}
	}
	for other := range s.hashes {
		if len(s.hashes) < maxIDs {
			break
		}
		delete(s.hashes, other)
	}
	s.hashes[hash] = struct{}{}
	return true
}
