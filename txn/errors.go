package txn

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/picketdb/picket/internal/kernel"
)

// A commit that returns an error is exactly one of these three. It also wraps its cause.
var (
	// ErrRolledBack reports that a transaction did not commit, and never will.
	ErrRolledBack = kernel.ErrRolledBack
	// ErrUndelivered reports that a transaction has committed, and that some participants
	// have yet to be told. Do not run it again: recovery tells them.
	ErrUndelivered = errors.New("committed, not yet delivered")
	// ErrUnknown reports that a transaction may have committed. The error is an *[UnknownError].
	ErrUnknown = kernel.ErrUnknown
)

// An UnknownError has two fields: ID, an [ID] to pass to [Domain.Resolve], and Cause, an error.
type UnknownError = kernel.UnknownError

// The causes of failure. Test for them with errors.Is.
var (
	// ErrConflict reports that another transaction was in the way, so that a new try could succeed.
	ErrConflict = errors.New("conflict with another transaction")
	// ErrFenced reports that another process has opened the domain under this coordinator's name.
	ErrFenced = errors.New("this coordinator has been replaced by another process of its name: give each running one a name of its own")
	// ErrLost reports that a participant has lost its part of a commit, as when a standby that lacked it is
	// promoted. The others keep theirs, and recovery cannot mend it. A commit returns it within an ErrUndelivered.
	ErrLost = errors.New("a committed transaction's work is lost")
	// ErrTxDone reports the use of a transaction that has ended.
	ErrTxDone = errors.New("the transaction has ended")
	// ErrClosed reports the use of a domain after Close.
	ErrClosed = errors.New("the domain is closed")
)

// lostConflict reports that a transaction met another and has not committed, so that it can be run again.
// One that has committed, or may have, can carry a participant's ErrConflict too, and would take effect twice.
func lostConflict(err error) bool {
	return errors.Is(err, ErrConflict) && !errors.Is(err, ErrUnknown) && !errors.Is(err, ErrUndelivered)
}

// A foreign error comes from a participant, a store or a user's function. It
// may hold the verdict on some other transaction, which must not pass for this one's.
type foreign struct{ err error }

func (f foreign) Error() string { return f.err.Error() }

func (f foreign) Is(target error) bool {
	return target != ErrRolledBack && target != ErrUndelivered && target != ErrUnknown && errors.Is(f.err, target)
}

func (f foreign) As(target any) bool {
	_, verdict := target.(**UnknownError)
	return !verdict && errors.As(f.err, target)
}

// blame says where err came from, if there is one.
func blame(source string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", source, foreign{err})
}

// protect turns a panic in f into an error. f has a goroutine of its own, so that runtime.Goexit is one too.
func protect(f func() error) error {
	result := make(chan error, 1)
	go func() {
		err := errors.New("the function ended its goroutine")
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
			}
			result <- err
		}()
		err = f()
	}()
	return <-result
}
