// Package kernel commits a transaction on several participants, all or nothing.
//
// Every commit has three steps. It is staged on each participant, where it is
// invisible and can be thrown away. It is decided by one record in a decision
// log, and the first decision there stands. It is then applied on each
// participant, at least once. Recovery asks the log and never guesses.
//
// Picket commits across its cells with this package: they are both the
// participants and the log. Package txn runs it on users' own resources.
package kernel

import (
	"context"
	"errors"
	"fmt"
)

// An Outcome is what the log knows of a transaction.
type Outcome uint8

const (
	// Committed is final.
	Committed Outcome = iota + 1
	// Aborted is final.
	Aborted
	// Forgotten means that the transaction is older than the log remembers. It
	// can no longer commit, and if it did, every participant has applied it.
	Forgotten
)

// A Decision is the log's answer.
type Decision struct {
	Outcome Outcome
	// Revision orders a committed transaction. It is above each of its prepare timestamps.
	Revision int64
}

// A Log holds the decisions.
type Log interface {
	// Resolve returns the durable decision. Where there is none, it first logs an abort.
	Resolve(ctx context.Context, id ID) (Decision, error)
	// Delivered notes that these participants have applied a commit. It may be forgotten only if they are the ones that it was decided with.
	Delivered(ctx context.Context, id ID, participants []string) error
}

// Participants reaches participants by name.
type Participants interface {
	// Apply ends a stage as decided, and returns when that is durable. It is idempotent.
	Apply(ctx context.Context, participant string, id ID, decision Decision) error
}

// A Stage is one participant's share of a transaction.
type Stage struct {
	Participant string
	// Run stages the work durably and returns its prepare timestamp.
	Run func(ctx context.Context) (prepared int64, err error)
}

// A Proposal asks the log to commit.
type Proposal struct {
	// Prepared is the highest prepare timestamp.
	Prepared int64
	// Participants hold the stages.
	Participants []string
}

// A Transaction is the work to commit.
type Transaction struct {
	ID     ID
	Stages []Stage
	// Repeated is set if another call, in any process, may be committing the same ID.
	Repeated bool
	// Decide proposes the commit to the log, with any work of the log's own, and
	// returns its revision once it is durable. An error wraps ErrRolledBack only
	// if the transaction can never commit.
	Decide func(ctx context.Context, proposal Proposal) (revision int64, err error)
	// Told, if set, hears how the first delivery of the decision went. It is not
	// called if there are no stages, or if the outcome is unknown.
	Told func(error)
}

var (
	// ErrRolledBack reports that a transaction certainly did not commit, and never will.
	ErrRolledBack = errors.New("transaction rolled back")
	// ErrPostponed is a participant's answer to a decision that it has applied, and cannot yet report as delivered. Recovery asks again.
	ErrPostponed = errors.New("the participant's storage is behind")
	// ErrUnknown reports that a transaction may have committed. The error is an *UnknownError.
	ErrUnknown = errors.New("transaction outcome unknown")
)

// RolledBack marks cause as an ErrRolledBack.
func RolledBack(cause error) error {
	if errors.Is(cause, ErrRolledBack) {
		return cause
	}
	return fmt.Errorf("%w: %w", ErrRolledBack, cause)
}

// An UnknownError is an ErrUnknown, with the id to ask the log about.
type UnknownError struct {
	ID    ID
	Cause error
}

func (e *UnknownError) Error() string {
	return fmt.Sprintf("%v (id %s): %v", ErrUnknown, e.ID, e.Cause)
}

// Unwrap returns ErrUnknown and the cause.
func (e *UnknownError) Unwrap() []error { return []error{ErrUnknown, e.Cause} }
