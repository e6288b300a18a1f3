// Package lease admits one holder at a time to a cell, and bounds the timestamps that it may use.
//
// A process renews one object, its node lease, however many cells it has. The time for which one node lease lasts is a
// tenure. A cell's lease names a tenure, is valid for as long as that is, and is written only when the cell changes hands.
//
// A lease keeps readers from stale data and writers from each other's way. It is
// not what keeps a second writer's commits out: the log's fence does that.
package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/kv"
)

// A State says whether a lease has a holder.
type State string

// The states. A cell's lease is Active or Released, and a node lease goes from Active to Ended, maybe by way of Closing.
const (
	Active   State = "active"
	Released State = "released"
	Closing  State = "closing"
	Ended    State = "ended"
)

// A Record is the stored lease on a cell or a residue. No two writes of it are equal.
type Record struct {
	// Format is 0 for a lease that is renewed, as format 1 requires: see format1.go.
	Format int `json:"format,omitzero"`
	// Tenure is the key of the holder's node lease. A holder of format 1 has none.
	Tenure     string         `json:"tenure,omitempty"`
	Node       string         `json:"node"`
	Holder     string         `json:"holder"`
	Address    string         `json:"address,omitempty"`
	Generation uint64         `json:"generation"` // one more each time that it is taken
	Renewals   uint64         `json:"renewals"`   // one more at each write
	Duration   codec.Duration `json:"duration"`
	State      State          `json:"state"`
	// Floor is the ceiling that the holder inherited. It uses only timestamps above it.
	Floor hlc.Timestamp `json:"floor"`
	// Ceiling is at or above every timestamp that any holder has used. While a tenure holds the lease, it is that one's ceiling that counts.
	Ceiling hlc.Timestamp `json:"ceiling"`
	// Complete is a timestamp up to which the cell's log in the bucket has every record that it will ever have.
	// Without it, a reader of the bucket could not tell an idle cell from one whose commits are on their way.
	Complete hlc.Timestamp `json:"complete,omitzero"`
	// Clean is set in a released lease if no write of any holder's can still reach the cell's log.
	Clean bool `json:"clean,omitzero"`
	// Whole marks the first cell's lease as standing for every cell: see whole.go.
	Whole bool `json:"whole,omitzero"`
}

// StoredFormat implements codec.Versioned.
func (r Record) StoredFormat() int { return r.Format }

// Final returns how far the log is complete if the lease has been released, and otherwise 0.
// A holder that reports no completeness is taken to have stopped cleanly.
func (r Record) Final() hlc.Timestamp {
	if r.State != Released {
		return 0
	}
	return cmp.Or(r.Complete, r.Ceiling)
}

// Resolution is how much earlier than the truth a bucket's modification time can be.
const Resolution = time.Second

// expiry returns when a lease that was last written at modified runs out, by the bucket's clock.
func expiry(modified time.Time, duration codec.Duration) time.Time {
	return modified.Add(time.Duration(duration) + Resolution)
}

// released has a ceiling of its own, which is the holder's clock. The tenure's is a whole
// lease ahead, and the successor would wait for it: see TestTrapAReleaseLeavesTheNodesCeiling.
func (r Record) released(now hlc.Timestamp) Record {
	r.Renewals++
	r.State = Released
	r.Whole = false
	r.Ceiling = max(r.Floor, now)
	return r
}

// Create writes a lease that is free, unless there is one. Its holders will start above the ceiling.
func Create(ctx context.Context, c bucket.Client, key string, ceiling hlc.Timestamp) error {
	return bucket.CreateText(ctx, c, key, Record{State: Released, Ceiling: ceiling, Complete: ceiling})
}

// Read returns a lease as it is stored.
func Read(ctx context.Context, c bucket.Client, key string) (bucket.Text[Record], error) {
	return bucket.RequireText[Record](ctx, c, key)
}

var (
	// ErrLost reports that a lease ran out or was taken.
	ErrLost = errors.New("the lease was lost")
	// ErrClockBehind reports that timestamps in the store are far ahead of this machine's clock.
	ErrClockBehind = errors.New("the clock is behind the last writer's")
)

// JoinedMark is in the name of a joined process, and can be in no name that a user gives.
const JoinedMark = "~"

// IsJoined reports whether a node's name is that of a joined process.
func IsJoined(node string) bool { return strings.Contains(node, JoinedMark) }

// A HeldError names the holder of a live lease.
type HeldError struct {
	Node, Holder, Address string
	Remaining             time.Duration
}

func (e *HeldError) Error() string {
	var remedy string
	switch {
	case IsJoined(e.Node):
		remedy = "share the database with it by picket.Join; if it has died, wait for its lease to run out"
	case e.Address != "":
		remedy = "connect to it at " + e.Address
	default:
		remedy = "if it has died, wait for its lease to run out"
	}
	return fmt.Sprintf("held by node %q (holder %s) for up to %s more: stop it, or %s",
		e.Node, e.Holder, (e.Remaining + time.Second - 1).Truncate(time.Second), remedy)
}

// Unwrap returns ErrNotCellWriter.
func (e *HeldError) Unwrap() error { return kv.ErrNotCellWriter }

// errSettled is how a change says that an object needs none.
var errSettled = errors.New("the lease needs no change")

// updateKnown is bucket.UpdateText for a caller that knows what is stored, unless known is zero. It reads only after
// a failed swap, whose cause may be an earlier write of the caller's own that landed late.
func updateKnown[T any](ctx context.Context, c bucket.Client, key string, known bucket.Text[T], change func(bucket.Text[T]) (T, error),
) (bucket.Text[T], error) {
	first := known.Version != bucket.Absent
	read := func(ctx context.Context, c bucket.Client, key string) (bucket.Text[T], error) {
		if first {
			first = false
			return known, nil
		}
		return bucket.RequireText[T](ctx, c, key)
	}
	return bucket.UpdateText(ctx, c, key, read, change)
}
