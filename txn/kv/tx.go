package kv

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/picketdb/picket/txn"
)

// ErrNotFound reports that a key has no value.
var ErrNotFound = errors.New("key not found")

// A Tx is the handle that work gets. It sees its own writes, and is good until the work returns.
// Reads are checked together when it is staged, so until then two of them may be of different moments.
type Tx struct {
	store   txn.Store
	batch   Batch
	failure error
}

func checkKey(key string) error {
	if key == "" || strings.HasPrefix(key, txn.StorePrefix) {
		return fmt.Errorf("the key %.80q is refused: it must not be empty, or start with %s", key, txn.StorePrefix)
	}
	return nil
}

// Get returns the value of key, or ErrNotFound. If a transaction has the key staged, the error is a txn.ErrConflict.
func (tx *Tx) Get(ctx context.Context, key string) ([]byte, error) {
	value, known := tx.batch.writes[key]
	if !known {
		value, known = tx.batch.expected[key]
	}
	if !known {
		if err := checkKey(key); err != nil {
			return nil, err
		}
		raw, err := tx.store.Get(ctx, key, lockPrefix+key)
		if err != nil {
			return nil, err
		} else if raw[1] != nil {
			return nil, fmt.Errorf("%w: %s has the key %.80q staged", txn.ErrConflict, raw[1], key)
		}
		value = raw[0]
		set(&tx.batch.expected, key, value)
	}
	if value == nil {
		return nil, ErrNotFound
	}
	return bytes.Clone(value), nil
}

// Put sets the value of key. After an error, the work cannot be staged.
func (tx *Tx) Put(key string, value []byte) error { return tx.write(key, present(value)) }

// Delete removes key. After an error, the work cannot be staged.
func (tx *Tx) Delete(key string) error { return tx.write(key, nil) }

func (tx *Tx) write(key string, value []byte) error {
	if err := checkKey(key); err != nil {
		tx.failure = cmp.Or(tx.failure, err)
		return err
	}
	set(&tx.batch.writes, key, value)
	return nil
}
