// Package kv makes a key-value store a participant: Picket through package pickettxn, or etcd through etcdtxn.
//
// Work is staged in the store as a batch, beside a lock on each key that it read or
// wrote, and is applied in one write. The locks bind only transactions that use this
// package. Any client may read the keys, but one that writes them directly may be overwritten.
package kv

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strings"

	"github.com/picketdb/picket/txn"
)

const (
	listPage    = 1000
	lockPrefix  = txn.StorePrefix + "lock/"
	identityKey = txn.StorePrefix + "identity"
)

// A Participant is a store in a domain. It needs a replicated log.
type Participant struct {
	name  string
	store txn.Store
}

var (
	_ txn.Resource[*Tx] = (*Participant)(nil)
	_ txn.Nester[*Tx]   = (*Participant)(nil)
	_ txn.Identified    = (*Participant)(nil)
)

// New returns a participant on store. Several may share one.
func New(name string, store txn.Store) *Participant { return &Participant{name, store} }

// Name implements [txn.Participant].
func (p *Participant) Name() string { return p.name }

// Tier implements [txn.Participant].
func (*Participant) Tier() txn.Tier { return txn.Replicated }

// A stage has an empty key apart from its batch, so that listing the stages is cheap.
func (p *Participant) folder(kind string) string {
	return txn.StorePrefix + kind + "/" + url.QueryEscape(p.name) + "/"
}
func (p *Participant) stageKey(id txn.ID) string { return p.folder("stage") + id.String() }
func (p *Participant) batchKey(id txn.ID) string { return p.folder("batch") + id.String() }

// Stage implements [txn.Resource]. If a key that work used is locked or has changed, the error is a txn.ErrConflict.
func (p *Participant) Stage(ctx context.Context, id txn.ID, work func(context.Context, *Tx) error) error {
	tx := &Tx{store: p.store}
	if err := work(ctx, tx); err != nil {
		return err
	} else if tx.failure != nil {
		return tx.failure
	}
	keys := tx.batch.keys()
	expect := []txn.Pair{{Key: p.stageKey(id)}, {Key: p.batchKey(id)}}
	write := []txn.Pair{{Key: p.stageKey(id), Value: []byte{}}, {Key: p.batchKey(id), Value: tx.batch.encode()}}
	for _, key := range keys {
		expect = append(expect, txn.Pair{Key: lockPrefix + key})
		write = append(write, txn.Pair{Key: lockPrefix + key, Value: []byte(id.String())})
		if value, read := tx.batch.expected[key]; read {
			expect = append(expect, txn.Pair{Key: key, Value: value})
		} else {
			// The confirm has two operations for this key. A store that would refuse it for its size must refuse the stage.
			expect = append(expect, txn.Pair{Key: lockPrefix + key})
		}
	}
	swapped, err := p.store.Swap(ctx, expect, write)
	if err == nil && !swapped {
		err = fmt.Errorf("%w: a key has changed, or is staged by another", txn.ErrConflict)
	}
	return err
}

// Nest implements [txn.Nester]. What a failed child has read still counts, since its parent may act on the failure.
func (*Participant) Nest(ctx context.Context, tx *Tx, work func(context.Context, *Tx) error) error {
	writes, failure := maps.Clone(tx.batch.writes), tx.failure
	err := work(ctx, tx)
	if err != nil {
		tx.batch.writes, tx.failure = writes, failure
	}
	return err
}

// Confirm implements [txn.Participant].
func (p *Participant) Confirm(ctx context.Context, id txn.ID) error { return p.end(ctx, id, true) }

// Abort implements [txn.Participant].
func (p *Participant) Abort(ctx context.Context, id txn.ID) error { return p.end(ctx, id, false) }

func (p *Participant) end(ctx context.Context, id txn.ID, apply bool) error {
	raw, err := p.store.Get(ctx, p.stageKey(id), p.batchKey(id))
	if err != nil || raw[0] == nil {
		return err
	}
	var batch Batch
	if err := batch.UnmarshalBinary(raw[1]); err != nil {
		return fmt.Errorf("%s: %w", p.batchKey(id), err)
	}
	write := []txn.Pair{{Key: p.stageKey(id)}, {Key: p.batchKey(id)}}
	for _, key := range batch.keys() {
		write = append(write, txn.Pair{Key: lockPrefix + key})
		if value, written := batch.writes[key]; written && apply {
			write = append(write, txn.Pair{Key: key, Value: value})
		}
	}
	// If the stage has gone, another call has ended it, and as the same log said.
	_, err = p.store.Swap(ctx, []txn.Pair{{Key: p.stageKey(id), Value: raw[0]}}, write)
	return err
}

// Staged implements [txn.Participant].
func (p *Participant) Staged(ctx context.Context) (ids []txn.ID, err error) {
	if p.store == nil {
		return nil, errors.New("the store is nil")
	}
	folder := p.folder("stage")
	for start := folder; ; {
		page, err := p.store.List(ctx, start, folder+"\xff", listPage)
		if err != nil {
			return nil, err
		}
		for _, pair := range page {
			id, err := txn.ParseID(strings.TrimPrefix(pair.Key, folder))
			if err != nil {
				return nil, fmt.Errorf("key %q: %w", pair.Key, err)
			}
			ids, start = append(ids, id), pair.Key+"\x00"
		}
		if len(page) < listPage {
			return ids, nil
		}
	}
}

// Identity implements [txn.Identified]. The store gets one at the first call.
func (p *Participant) Identity(ctx context.Context) (string, error) {
	if _, err := p.store.Swap(ctx, []txn.Pair{{Key: identityKey}}, []txn.Pair{{Key: identityKey, Value: []byte(rand.Text())}}); err != nil {
		return "", err
	}
	values, err := p.store.Get(ctx, identityKey)
	if err != nil {
		return "", err
	}
	return string(values[0]), nil
}
