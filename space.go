package picket

import (
	"fmt"

	"github.com/picketdb/picket/internal/base/keyspace"
)

// Space returns the same transaction, working on a set of keys that is apart from all others.
// A layer over Picket keeps its own records there, and commits them together with ordinary keys.
//
// Watches, etcd's clients, and the commands that scan, export and restore see only the ordinary keys,
// whose space has the empty name. A branch, copy or move takes every space. All named spaces lie in the
// first cell. A name is up to 32 bytes: with a longer one, the transaction fails.
//
// Package reconcile syncs no named space, and owns those whose names start with "sync.".
func (tx *Tx) Space(name string) *Tx {
	if len(name) > keyspace.MaxSpaceName && tx.unusable == nil {
		tx.unusable = tx.fail(fmt.Errorf("the space's name is %w: %d bytes, and the limit is %d", ErrTooLarge, len(name), keyspace.MaxSpaceName))
	}
	return &Tx{tx.transaction, keyspace.Named(name), tx.frozen}
}
