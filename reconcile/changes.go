package reconcile

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/txn"
)

// A listing stops at whichever of these comes first.
const listKeys, listBytes = 10_000, 4 << 20

// A listing is keys that may have changed at a site, and the mark that holds once they are sent.
type listing struct {
	keys [][]byte
	next mark
	// idle is set if there has not even been a commit to pass over.
	idle bool
}

type keySet struct {
	keys  map[string]struct{}
	bytes int
}

func (s *keySet) add(key []byte) {
	if _, ok := s.keys[string(key)]; !ok {
		s.keys[string(key)], s.bytes = struct{}{}, s.bytes+len(key)
	}
}

func (s *keySet) full() bool { return len(s.keys) >= listKeys || s.bytes >= listBytes }

// sorted leaves out package txn's keys. They tell one store from another, and mean nothing elsewhere.
func (s *keySet) sorted() (keys [][]byte) {
	for _, key := range slices.Sorted(maps.Keys(s.keys)) {
		if !strings.HasPrefix(key, txn.StorePrefix) {
			keys = append(keys, []byte(key))
		}
	}
	return keys
}

// changes reads the history after a mark. Where there is none, it goes through all keys.
func (s *site) changes(tx *picket.Tx, keys picket.Range, m mark) (listing, error) {
	if m.Through > 0 && m.ScanAt == 0 {
		if l, err := s.changesInHistory(tx, keys, m.Through); !errors.Is(err, picket.ErrTooOld) {
			return l, err
		}
	}
	return s.changesInKeys(tx, keys, m)
}

// changesInHistory reads that of the records too, since a version can arrive that the key does not show.
func (s *site) changesInHistory(tx *picket.Tx, keys picket.Range, after int64) (listing, error) {
	l, all := listing{next: mark{Through: tx.Revision()}, idle: true}, keySet{keys: map[string]struct{}{}}
	for _, space := range []*picket.Tx{tx, tx.Space(recordSpace)} {
		changed := keySet{keys: map[string]struct{}{}}
		for commit, err := range space.History(keys, after) {
			if err != nil {
				return l, err
			} else if commit.Revision > l.next.Through {
				break
			}
			l.idle = false
			if s.shared[commit.Revision] {
				continue
			}
			for _, change := range commit.Changes {
				changed.add(change.Key)
			}
			if changed.full() {
				l.next.Through = commit.Revision
				break
			}
		}
		maps.Copy(all.keys, changed.keys)
	}
	l.keys = all.sorted()
	return l, nil
}

// changesInKeys sets a page of the keys beside their records. What changes behind it is in the history after ScanAt.
func (s *site) changesInKeys(tx *picket.Tx, keys picket.Range, m mark) (l listing, err error) {
	m.ScanAt = cmp.Or(m.ScanAt, tx.Revision())
	if m.ScanFrom != nil {
		keys.Start = m.ScanFrom
	}
	unsent := func(revision int64) bool { return revision > m.Through && !s.shared[revision] }
	changed, live := keySet{keys: map[string]struct{}{}}, map[string]bool{}
	rest, err := page(tx, keys, func(item picket.Item) {
		live[string(item.Key)] = true
		if unsent(item.Revision) {
			changed.add(item.Key)
		}
	})
	if err != nil {
		return l, err
	} else if rest != nil {
		keys.End = rest
	}
	restOfRecords, err := page(tx.Space(recordSpace), keys, func(item picket.Item) {
		if !live[string(item.Key)] || unsent(item.Revision) {
			changed.add(item.Key)
		}
	})
	l.keys = changed.sorted()
	if restOfRecords != nil {
		rest = restOfRecords
		l.keys = slices.DeleteFunc(l.keys, func(key []byte) bool { return bytes.Compare(key, rest) >= 0 })
	}
	l.next = m
	l.next.ScanFrom = rest
	if rest == nil {
		l.next = mark{Through: m.ScanAt}
	}
	return l, err
}

// page visits a listing's worth of keys, and returns the next, or nil if there is none.
func page(space *picket.Tx, keys picket.Range, visit func(picket.Item)) (rest []byte, _ error) {
	count, size := 0, 0
	for item, err := range space.Scan(keys) {
		if err != nil || count >= listKeys || size >= listBytes {
			return item.Key, err
		}
		visit(item)
		count, size = count+1, size+len(item.Key)
	}
	return nil, nil
}
