package kv

import (
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kernel"
)

// What a cell answers.
var (
	// ErrConflict refuses a transaction that read what has changed since its snapshot.
	ErrConflict = errors.New("conflict with another transaction")
	// ErrGuarded refuses a transaction whose coordinator has been replaced.
	ErrGuarded = errors.New("the coordinator has been replaced")
	// ErrAborted refuses a commit that came after its abort.
	ErrAborted = errors.New("an abort was logged first")
	// ErrBusy refuses a transaction that holds locks and would have had to wait for one that is no younger.
	ErrBusy = errors.New("an older transaction holds a lock")
	// ErrReserved refuses a write to keys that an outside log's stage holds. It comes with ErrBusy, or with ErrConflict for another such stage.
	ErrReserved = errors.New("locked by a transaction of package txn")
	// ErrOldFormat refuses what the release of format 1 could not read, while one of its processes may still use the store.
	ErrOldFormat = errors.New("a node of an older release is using the database: Add, Append, PutFor, pickettxn.New and logins work once all are upgraded")
	// ErrTooOld refuses a snapshot, or a transaction, from before what the cell remembers.
	ErrTooOld = errors.New("too old")
	// ErrGap refuses to go on from a revision in a time of which the database has lost the commits. It comes with ErrTooOld.
	ErrGap = errors.New("the database has gone back in time")
	// ErrStopped reports that this instance of a cell does not serve. It wraps the reason.
	ErrStopped = errors.New("stopped")
	// ErrNotLogged reports that a request put nothing in the log. An earlier copy of it may be there all the same,
	// so only a sender who knows of every copy may take this for a rollback.
	ErrNotLogged = errors.New("nothing was logged")
)

// What goes wrong on the way to a cell.
var (
	// ErrNotCellWriter reports that another holder's lease is live. The error is a *lease.HeldError.
	ErrNotCellWriter = errors.New("another process is the writer")
	// ErrOtherDatabase reports a question that went to the wrong store.
	ErrOtherDatabase = errors.New("the transaction belongs to another database")
	// ErrFenced reports that a later writer has taken the cell.
	ErrFenced = errors.New("fenced by a later writer")
	// ErrMissed reports that a request to another process brought no answer from
	// the cell's writer. It may have arrived, or may still.
	ErrMissed = errors.New("no answer from the writer")
	// ErrRerouted reports that a cell has been split, and that the router knows its children.
	ErrRerouted = errors.New("its keys have passed to other cells")
	// ErrConfig reports a setting that is refused.
	ErrConfig = errors.New("invalid setting")
	// ErrClosed reports a call after Close.
	ErrClosed = wait.ErrClosed
)

// What a node's doors answer, while logins are enabled.
var (
	// ErrDenied refuses a client that has not logged in, or whose roles do not allow a request.
	ErrDenied = errors.New("permission denied")
	// ErrNoLogin refuses a client that has not said who it is.
	ErrNoLogin = fmt.Errorf("%w: the database needs a login", ErrDenied)
	// ErrBadToken refuses a token that has run out, or whose user has been deleted or has another password.
	ErrBadToken = fmt.Errorf("%w: the login has ended", ErrDenied)
	// ErrBadLogin refuses a password.
	ErrBadLogin = fmt.Errorf("%w: the user's name or password is wrong", ErrDenied)
)

// A BusyError is an ErrBusy from a cell in this process.
type BusyError struct {
	// Released is closed when the older one is out of the way, unless the cell stops first.
	Released <-chan struct{}
}

func (*BusyError) Error() string { return ErrBusy.Error() }

// Unwrap returns ErrBusy.
func (*BusyError) Unwrap() error { return ErrBusy }

// NotLogged returns an ErrNotLogged that reads as its cause alone.
func NotLogged(cause error) error { return notLoggedError{cause} }

type notLoggedError struct{ error }

func (e notLoggedError) Unwrap() []error { return []error{ErrNotLogged, e.error} }

// ErrFuture reports a read at a revision that has not come yet.
var ErrFuture = errors.New("in the future")

// FutureError is an ErrFuture.
func FutureError(at hlc.Timestamp) error {
	return fmt.Errorf("revision %d is %w (%s)", at, ErrFuture, at.Time().Format(time.RFC3339))
}

// The predicates below say what each retry loop retries. Those that lead to a commit under a new ID require
// kernel.ErrRolledBack beside the cause: an attempt whose outcome is unknown may have committed, and would take effect twice.

// LostConflict reports that a transaction was rolled back because what it read has changed. It can be run again on a new snapshot.
func LostConflict(err error) bool { return rolledBack(err) && errors.Is(err, ErrConflict) }

// GaveWay reports that a transaction was rolled back to let an older one have a lock. The same request can be sent again.
func GaveWay(err error) bool { return rolledBack(err) && errors.Is(err, ErrBusy) }

// Interrupted reports that a transaction was rolled back by a failover, by recovery or by a split. The same request can be sent again.
func Interrupted(err error) bool {
	return rolledBack(err) && (errors.Is(err, ErrStopped) || errors.Is(err, ErrAborted) || errors.Is(err, ErrRerouted))
}

// CoordinatorReplaced reports that a transaction was rolled back because its coordinator's epoch is over.
// The same request can be sent again once the coordinator has taken a new one.
func CoordinatorReplaced(err error) bool { return rolledBack(err) && errors.Is(err, ErrGuarded) }

// WriterGone reports that a cell's writer has stopped or has not answered. A call that is safe to repeat can go to its successor.
func WriterGone(err error) bool { return errors.Is(err, ErrStopped) || errors.Is(err, ErrMissed) }

// CommitMissedWriter is WriterGone for the call that decides a transaction, which goes to the successor under the same ID.
// It leaves out a writer that stopped after it had begun to log the commit: that is a failure of which the caller must hear.
func CommitMissedWriter(err error) bool {
	return errors.Is(err, ErrMissed) || errors.Is(err, ErrStopped) && errors.Is(err, ErrNotLogged)
}

func rolledBack(err error) bool { return errors.Is(err, kernel.ErrRolledBack) }
