package txn

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/txn/internal/ledger"
)

const (
	// maxSwaps bounds the tries at a key that others keep changing.
	maxSwaps = 16
	// sweepPage is how many entries are read at once, and dropBatch how many are deleted: etcd takes 128 operations.
	sweepPage = 4096
	dropBatch = 100
)

var errContended = errors.New("other coordinators keep changing it")

// A storeLog is a log in a Store. An entry is written only while its key is
// empty and its coordinator's guard is as read, so the store's order is the log's.
//
//	_txn/log/<domain>/identity
//	_txn/log/<domain>/coordinator/<name>
//	_txn/log/<domain>/decision/<minted>/<id>
type storeLog struct {
	store  Store
	prefix string
	self   ID
	// guard is the last value seen of this coordinator's, while that has this epoch. It saves a commit a read.
	guard atomic.Pointer[[]byte]
}

type storedIdentity struct {
	Domain uint32 `json:"domain"`
}

type storedEntry struct {
	Committed    bool     `json:"committed"`
	Participants []string `json:"participants,omitempty"`
}

func (e storedEntry) outcome() kernel.Outcome {
	if e.Committed {
		return kernel.Committed
	}
	return kernel.Aborted
}

func openStoreLog(ctx context.Context, store Store, domain, coordinator string, coordinate bool) (ledger.Log, error) {
	if store == nil {
		return nil, errors.New("the store is nil")
	} else if err := checkName("domain", domain, maxCoordinatorName); err != nil {
		return nil, err
	} else if err := checkName("coordinator", coordinator, maxCoordinatorName); err != nil && coordinate {
		return nil, err
	}
	l := &storeLog{store: store, prefix: StorePrefix + "log/" + domain + "/"}
	identity, _, err := change(ctx, store, l.prefix+"identity", func(identity *storedIdentity) (bool, error) {
		if identity.Domain != 0 {
			return false, nil
		} else if !coordinate {
			return false, errors.New("the store has no domain of that name")
		}
		identity.Domain = max(1, rand.Uint32())
		return true, nil
	})
	l.self.Domain = identity.Domain
	if err != nil || !coordinate {
		return l, err
	}
	guard, raw, err := change(ctx, store, l.guardKey(coordinator), func(guard *ledger.Guard) (bool, error) {
		guard.Epoch++
		return true, nil
	})
	l.self.Coordinator, l.self.Epoch = coordinator, guard.Epoch
	l.guard.Store(&raw)
	return l, err
}

// change edits the document at key, which is zero if there is none. edit reports whether to write it.
func change[T any](ctx context.Context, store Store, key string, edit func(*T) (bool, error)) (value T, raw []byte, err error) {
	for range maxSwaps {
		old, err := store.Get(ctx, key)
		if err != nil {
			return value, nil, err
		}
		if value, err = decode[T](key, old[0]); err != nil {
			return value, nil, err
		}
		if edited, err := edit(&value); err != nil || !edited {
			return value, old[0], err
		}
		if raw, err = codec.MarshalText(key, value); err != nil {
			return value, nil, err
		}
		if swapped, err := store.Swap(ctx, []Pair{{key, old[0]}}, []Pair{{key, raw}}); err != nil || swapped {
			return value, raw, err
		}
	}
	return value, nil, fmt.Errorf("%s: %w", key, errContended)
}

func decode[T any](key string, raw []byte) (value T, err error) {
	if raw == nil {
		return value, nil
	}
	return codec.UnmarshalText[T](key, raw)
}

func (l *storeLog) guardKey(coordinator string) string {
	return l.prefix + "coordinator/" + coordinator
}

func (l *storeLog) mintedKey(minted int64) string {
	return fmt.Sprintf("%sdecision/%016x/", l.prefix, minted)
}

func (l *storeLog) entryKey(id ID) string { return l.mintedKey(id.Minted) + id.String() }

func (l *storeLog) Self() ID { return l.self }

func (l *storeLog) mine(id ID) bool {
	return id.Coordinator == l.self.Coordinator && id.Epoch == l.self.Epoch
}

func (l *storeLog) Lookup(ctx context.Context, id ID) (ledger.Verdict, error) {
	verdict, _, err := l.read(ctx, id)
	return verdict, err
}

// read also returns the guard as it is stored.
func (l *storeLog) read(ctx context.Context, id ID) (ledger.Verdict, []byte, error) {
	entryKey, guardKey := l.entryKey(id), l.guardKey(id.Coordinator)
	raw, err := l.store.Get(ctx, entryKey, guardKey)
	if err != nil {
		return ledger.Verdict{}, nil, err
	}
	if raw[0] != nil {
		entry, err := decode[storedEntry](entryKey, raw[0])
		return ledger.Verdict{Outcome: entry.outcome(), Participants: entry.Participants}, nil, err
	}
	guard, err := decode[ledger.Guard](guardKey, raw[1])
	if err != nil {
		return ledger.Verdict{}, nil, err
	}
	verdict, err := guard.Judge(id)
	return verdict, raw[1], err
}

func (l *storeLog) Decide(ctx context.Context, entry ledger.Entry) (verdict ledger.Verdict, err error) {
	key, guardKey := l.entryKey(entry.ID), l.guardKey(entry.ID.Coordinator)
	value, err := codec.MarshalText(key, storedEntry{entry.Outcome == kernel.Committed, entry.Participants})
	if err != nil {
		return verdict, err
	}
	guard := l.openGuard(entry.ID)
	for range maxSwaps {
		if guard != nil {
			swapped, err := l.store.Swap(ctx, []Pair{{key, nil}, {guardKey, guard}}, []Pair{{key, value}})
			if err != nil || swapped {
				return ledger.Verdict{Outcome: entry.Outcome}, err
			}
		}
		if verdict, guard, err = l.read(ctx, entry.ID); err != nil || verdict.Outcome != 0 {
			return verdict, err
		}
		if l.mine(entry.ID) {
			l.guard.Store(new(guard))
		}
	}
	return verdict, fmt.Errorf("%s: %w", guardKey, errContended)
}

// openGuard returns the guard last seen, if id may be decided under it.
func (l *storeLog) openGuard(id ID) []byte {
	raw := l.guard.Load()
	if raw == nil || !l.mine(id) {
		return nil
	}
	// A guard that cannot be judged by is read again, and any error comes from there.
	guard, decodeErr := decode[ledger.Guard](l.guardKey(id.Coordinator), *raw)
	if verdict, err := guard.Judge(id); decodeErr != nil || err != nil || verdict.Outcome != 0 {
		return nil
	}
	return *raw
}

func (l *storeLog) Expired(ctx context.Context, before int64) iter.Seq2[[]ledger.Entry, error] {
	return func(yield func([]ledger.Entry, error) bool) {
		for start := l.mintedKey(0); ; {
			page, err := l.page(ctx, start, l.mintedKey(max(1, before)))
			if err == nil && len(page) == 0 || !yield(page, err) || len(page) < sweepPage {
				return
			}
			start = l.entryKey(page[len(page)-1].ID) + "\x00"
		}
	}
}

func (l *storeLog) page(ctx context.Context, start, end string) (page []ledger.Entry, err error) {
	pairs, err := l.store.List(ctx, start, end, sweepPage)
	if err != nil {
		return nil, err
	}
	for _, pair := range pairs {
		id, err := ParseID(pair.Key[strings.LastIndexByte(pair.Key, '/')+1:])
		if err != nil {
			return nil, codec.Damaged(pair.Key, err)
		}
		entry, err := decode[storedEntry](pair.Key, pair.Value)
		if err != nil {
			return nil, err
		}
		page = append(page, ledger.Entry{ID: id, Outcome: entry.outcome(), Participants: entry.Participants})
	}
	return page, nil
}

func (l *storeLog) Forget(ctx context.Context, entries []ledger.Entry) error {
	byCoordinator := map[string][]ID{}
	var deletes []Pair
	for _, entry := range entries {
		byCoordinator[entry.ID.Coordinator] = append(byCoordinator[entry.ID.Coordinator], entry.ID)
		deletes = append(deletes, Pair{Key: l.entryKey(entry.ID)})
	}
	for coordinator, ids := range byCoordinator {
		if _, _, err := change(ctx, l.store, l.guardKey(coordinator), func(guard *ledger.Guard) (bool, error) {
			before := *guard
			for _, id := range ids {
				guard.Cover(id)
			}
			return *guard != before, nil
		}); err != nil {
			return err
		}
	}
	for batch := range slices.Chunk(deletes, dropBatch) {
		if _, err := l.store.Swap(ctx, nil, batch); err != nil {
			return err
		}
	}
	return nil
}

func (*storeLog) Close() error { return nil }
