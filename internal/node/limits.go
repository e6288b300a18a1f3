package node

import (
	"errors"
	"fmt"
)

// The limits, in bytes.
const (
	MaxKeySize   = 16 << 10
	MaxValueSize = 8 << 20
	MaxTxSize    = 64 << 20
)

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

// CheckTxSize refuses a transaction of that many bytes if it is too large.
func CheckTxSize(size int) error {
	if size > MaxTxSize {
		return fmt.Errorf("the transaction is %w: the limit is %d MiB", ErrTooLarge, MaxTxSize>>20)
	}
	return nil
}
