package kv

import (
	"errors"
	"fmt"

	"github.com/picketdb/picket/internal/base/keyspace"
)

// The limits, in bytes.
const (
	MaxKeySize   = 16 << 10
	MaxValueSize = 8 << 20
	MaxTxSize    = 64 << 20

	// minEntrySize bounds how many keys a transaction has, since each costs memory beyond its bytes.
	minEntrySize = 64
	MaxTxEntries = MaxTxSize / minEntrySize
)

// EntrySize is what a read or write of that many bytes counts for in a transaction's size.
func EntrySize(bytes int) int { return max(bytes, minEntrySize) }

var (
	// ErrEmptyKey refuses a key of no bytes.
	ErrEmptyKey = errors.New("the key is empty")
	// ErrTooLarge refuses what is past a limit.
	ErrTooLarge = errors.New("too large")
)

// CheckKey refuses a key that cannot be stored.
func CheckKey(key []byte) error {
	switch {
	case len(key) == 0:
		return ErrEmptyKey
	case len(key) > MaxKeySize:
		return fmt.Errorf("the key is %w: %d bytes, and the limit is %d KiB", ErrTooLarge, len(key), MaxKeySize>>10)
	}
	return nil
}

// CheckWrite refuses a key or a value that cannot be stored.
func CheckWrite(key, value []byte) error {
	if len(value) > MaxValueSize {
		return fmt.Errorf("the value of %.80q is %w: %d bytes, and the limit is %d MiB", key, ErrTooLarge, len(value), MaxValueSize>>20)
	}
	return CheckKey(key)
}

// CheckStored is CheckWrite for a key as it is stored, which may be longer than the user's by its space's prefix.
func CheckStored(key, value []byte) error {
	if len(key) > MaxKeySize && len(key) <= MaxKeySize+keyspace.Overhead {
		key = key[:MaxKeySize]
	}
	return CheckWrite(key, value)
}

// CheckTxSize refuses a transaction of that many bytes if it is too large.
func CheckTxSize(size int) error {
	if size > MaxTxSize {
		return fmt.Errorf("the transaction is %w: the limit is %d MiB, and a key counts as %d bytes at least",
			ErrTooLarge, MaxTxSize>>20, minEntrySize)
	}
	return nil
}
