package picket

import (
	"errors"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/txn"
)

// A commit that fails is exactly one of these two. It also wraps its cause.
var (
	// ErrRolledBack reports that a transaction did not commit, and never will.
	ErrRolledBack = txn.ErrRolledBack
	// ErrUnknown reports that a transaction may have committed. The error is an *[UnknownError].
	ErrUnknown = txn.ErrUnknown
)

// An UnknownError has two fields: ID, a [txn.ID] to pass to [DB.Outcome], and Cause, an error.
type UnknownError = txn.UnknownError

// The causes of failure. Test for them with [errors.Is]. They are about the database:
// those with the same names in package txn are about a domain, and are other errors.
var (
	// ErrNotFound reports that a key has no value.
	ErrNotFound = errors.New("key not found")
	// ErrConflict reports that something a transaction read has changed since its snapshot.
	ErrConflict = kv.ErrConflict
	// ErrEmptyKey refuses a key of no bytes.
	ErrEmptyKey = kv.ErrEmptyKey
	// ErrTooLarge refuses a key, value or transaction that is past its limit.
	ErrTooLarge = kv.ErrTooLarge
	// ErrNotNumber refuses an Add to a value that is not a whole number of 64 bits, in decimal text.
	ErrNotNumber = kv.ErrNotNumber
	// ErrOverflow refuses an Add whose sum does not fit in 64 bits.
	ErrOverflow = kv.ErrOverflow
	// ErrReadOnly refuses a write in a View, at a past revision, or in a read-only database.
	ErrReadOnly = errors.New("the transaction is read-only")
	// ErrTxDone reports the use of a transaction that has ended.
	ErrTxDone = errors.New("the transaction has ended")
	// ErrTooOld reports a revision or an outcome from before the retention.
	ErrTooOld = kv.ErrTooOld
	// ErrFuture reports a revision that has not come yet.
	ErrFuture = kv.ErrFuture
	// ErrClosed reports the use of a database after Close.
	ErrClosed = kv.ErrClosed

	// ErrNoDatabase reports that a store opened with [ReadOnly] holds no database.
	ErrNoDatabase = catalog.ErrNoDatabase
	// ErrNotCellWriter reports that another process is the writer, and names it.
	ErrNotCellWriter = kv.ErrNotCellWriter
	// ErrFenced reports that this process was the writer, and another has taken over.
	ErrFenced = kv.ErrFenced
	// ErrDenied refuses a dialled client that has no valid login, or whose user's roles do not allow what it asks.
	ErrDenied = kv.ErrDenied
	// ErrDamaged names an object of the store that is missing, or is not what was written.
	ErrDamaged = codec.ErrDamaged
	// ErrNewerFormat reports a store that a later version of Picket has written.
	ErrNewerFormat = codec.ErrNewerFormat
)

// The limits, in bytes. A transaction's size is the keys and values that it writes, and the keys that it reads.
// Each read or write counts as 64 bytes at least.
const (
	MaxKeySize   = kv.MaxKeySize
	MaxValueSize = kv.MaxValueSize
	MaxTxSize    = kv.MaxTxSize
)
