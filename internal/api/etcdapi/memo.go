package etcdapi

import (
	"context"
	"sync"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/kv"
)

// memoBytes bounds a memo.
const memoBytes = 16 << 20

// A memo keeps the keys that have been read at the latest revision, until there is a later one. A revision never changes, so between
// two commits a node asks a key's writer for it only once: see TestAKeyIsFetchedOnceAtEachRevision. Each read still asks which revision is the latest.
type memo struct {
	mu       sync.Mutex
	revision hlc.Timestamp
	items    map[string]kv.Item
	bytes    int
}

func (m *memo) get(key []byte, at hlc.Timestamp) (kv.Item, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	item, ok := m.items[string(key)]
	return item, ok && m.revision == at
}

func (m *memo) add(key []byte, at hlc.Timestamp, item kv.Item) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if at > m.revision {
		// While commits come often, most revisions are read once. So the first read of each is not kept.
		m.revision = at
		m.items = nil
		m.bytes = 0
		return
	}
	size := len(key) + itemSize(item)
	if at < m.revision || m.bytes+size > memoBytes {
		return
	}
	if m.items == nil {
		m.items = map[string]kv.Item{}
	}
	m.items[string(key)] = item
	m.bytes += size
}

// A memoSnapshot returns items that are shared, and must not be changed.
type memoSnapshot struct {
	coordinator.Snapshot
	memo *memo
}

func (s memoSnapshot) Get(ctx context.Context, key []byte) (kv.Item, error) {
	if item, ok := s.memo.get(key, s.At); ok {
		return item, nil
	}
	item, err := s.Snapshot.Get(ctx, key)
	if err == nil {
		s.memo.add(key, s.At, item)
	}
	return item, err
}
