// Package txn commits work on several resources, all or nothing: two PostgreSQL
// databases, say, or PostgreSQL and Picket. It runs the protocol by which Picket
// commits across its own cells.
//
// A [Domain] is a decision [Log] and named participants. A commit is staged on each
// participant, where it is invisible and can be thrown away. It is decided by one
// record in the log, and the first decision there stands. It is then confirmed on
// each participant, at least once. After a crash the domain asks the log, and never guesses.
//
// That gives atomicity, and no common snapshot: participants are confirmed one by
// one, so a reader of two of them can see a commit in one before the other.
//
// The participants are [InProcess], package pgtxn for PostgreSQL, package pickettxn for
// Picket, and package kv for etcd. Package txntest checks one of your own.
package txn

import (
	"context"
	"fmt"

	"github.com/picketdb/picket/internal/kernel"
)

// An ID names one attempt at a transaction. It is comparable, and its String
// method gives up to 141 lower-case letters and digits, which [ParseID] reads.
// A participant should store that text, and has no need of the fields.
type ID = kernel.ID

// ParseID reads the text of an ID. It refuses one that is mistyped.
func ParseID(text string) (ID, error) { return kernel.ParseID(text) }

// A Tier says what a decision outlives. A domain's log must be of the tier that each participant needs, or a higher one.
type Tier int

const (
	// Memory outlives nothing. It is for participants in the process.
	Memory Tier = iota + 1
	// Record outlives the process. It is for durable participants, such as PostgreSQL.
	Record
	// Replicated outlives the machine. It is for participants that do too, such as Picket and etcd.
	Replicated
)

func (t Tier) String() string {
	switch t {
	case Memory:
		return "memory"
	case Record:
		return "record"
	case Replicated:
		return "replicated"
	}
	return fmt.Sprintf("Tier(%d)", int(t))
}

// A Participant holds staged work until it is told the decision. It must be safe for concurrent use.
type Participant interface {
	// Name is up to 48 letters, digits, dots, dashes and underscores. The log knows the
	// participant by it, so it must mean the same resource at every start.
	Name() string
	// Tier is the weakest log that will do.
	Tier() Tier
	// Confirm makes the stage of id take effect, and returns once that is durable.
	// If there is no such stage it changes nothing, since it may be called again, even at the same time.
	// If it can tell that the stage has gone without taking effect, it returns an ErrLost.
	Confirm(ctx context.Context, id ID) error
	// Abort throws the stage of id away. If there is none it does nothing.
	Abort(ctx context.Context, id ID) error
	// Staged lists the stages that are neither confirmed nor aborted, of all domains. The log forgets a commit that
	// it leaves out, so that confirm must be durable: a stage that a crash or a failover brought back would be aborted.
	// An error keeps a domain from opening, so this is also the place to check settings.
	Staged(ctx context.Context) ([]ID, error)
}

// An Identified participant can tell its resource from another. The log keeps a commit until the very resource that staged
// it no longer lists it, so a start with a wrong address loses nothing.
type Identified interface {
	// Identity is the same for as long as the resource keeps its stages, and differs from any other's.
	Identity(ctx context.Context) (string, error)
}

// An Inspector is a participant whose Staged may have to wait, as for a standby. A domain calls Inspect in its place
// wherever it forgets nothing by the answer, so that it can open, recover and show what is in doubt meanwhile.
type Inspector interface {
	// Inspect lists the stages as they are now, and checks the settings as Staged does.
	Inspect(ctx context.Context) (Inspection, error)
}

// An Inspection is what an [Inspector] finds.
type Inspection struct {
	// Staged may leave out a stage whose end is not yet durable.
	Staged []ID
	// Warnings are for the operator. The domain logs each when its text first appears.
	Warnings []error
}

// A Resource is a participant that takes work through a handle of type H. It may also be a [Nester], an [Inspector], and [Identified].
type Resource[H any] interface {
	Participant
	// Stage calls work once. If that succeeds, it keeps the effects under id: invisible,
	// as durable as the resource, and such that Confirm can fail only for a while.
	// If work fails, it keeps nothing, and returns an error that wraps work's.
	// It wraps ErrConflict if another try could succeed.
	Stage(ctx context.Context, id ID, work func(context.Context, H) error) error
}

// A Nester is a Resource that child transactions can use.
type Nester[H any] interface {
	// Nest calls work once, within the stage that handle belongs to. If work fails,
	// Nest undoes what work did and no more, and returns an error that wraps work's.
	// If it cannot undo it, it returns an error that does not.
	Nest(ctx context.Context, handle H, work func(context.Context, H) error) error
}
