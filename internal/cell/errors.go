package cell

import (
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
)

var (
	// ErrConflict refuses a transaction that read what has changed since its snapshot.
	ErrConflict = errors.New("conflict with another transaction")
	// ErrGuarded refuses a transaction whose coordinator has been replaced.
	ErrGuarded = errors.New("the coordinator has been replaced")
	// ErrAborted refuses a commit that came after its abort.
	ErrAborted = errors.New("an abort was logged first")
	// ErrBusy refuses a transaction that holds locks and would have had to wait for one that is no younger.
	ErrBusy = errors.New("an older transaction holds a lock")
	// ErrTooOld refuses a snapshot, or a transaction, from before what the cell remembers.
	ErrTooOld = errors.New("too old")
	// ErrGap refuses to go on from a revision in a time of which the database has lost the commits. It comes with ErrTooOld.
	ErrGap = errors.New("the database has gone back in time")
	// ErrStopped reports that this instance of a cell does not serve. It wraps the reason.
	ErrStopped = errors.New("stopped")
	// ErrNotLogged reports that a request put nothing in the log. It says nothing of an earlier copy of it.
	ErrNotLogged = errors.New("nothing was logged")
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

func conflictOn(key []byte) error { return fmt.Errorf("%w on key %.80q", ErrConflict, key) }

func (h horizon) admit(snapshot hlc.Timestamp) error {
	if snapshot < h.versions {
		return fmt.Errorf("revision %d is %w: history is kept from revision %d (%s)",
			snapshot, ErrTooOld, h.versions, h.versions.Time().Format(time.RFC3339))
	}
	return nil
}
