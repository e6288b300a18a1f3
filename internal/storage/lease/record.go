// Package lease admits one holder at a time to a cell, and bounds the timestamps that it may use.
//
// A lease keeps readers from stale data and writers from each other's way. It is
// not what keeps a second writer's commits out: the log's fence does that.
package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/kv"
)

// A State says whether a lease has a holder.
type State string

// The states.
const (
	Active   State = "active"
	Released State = "released"
)

// A Record is the stored lease. No two writes of it are equal.
type Record struct {
	Node       string         `json:"node"`
	Holder     string         `json:"holder"`
	Address    string         `json:"address,omitempty"`
	Generation uint64         `json:"generation"` // one more each time that it is taken
	Renewals   uint64         `json:"renewals"`   // one more at each write
	Duration   codec.Duration `json:"duration"`
	State      State          `json:"state"`
	// Floor is the ceiling that the holder inherited. It uses only timestamps above it.
	Floor hlc.Timestamp `json:"floor"`
	// Ceiling is at or above every timestamp that any holder has used.
	Ceiling hlc.Timestamp `json:"ceiling"`
	// Complete is a timestamp up to which the cell's log in the bucket has every record that it will ever have.
	// Without it, a reader of the bucket could not tell an idle cell from one whose commits are on their way.
	Complete hlc.Timestamp `json:"complete,omitzero"`
}

// Final returns how far the log is complete if the lease has been released, and otherwise 0.
// A holder that reports no completeness is taken to have stopped cleanly.
func (r Record) Final() hlc.Timestamp {
	if r.State != Released {
		return 0
	}
	return cmp.Or(r.Complete, r.Ceiling)
}

// resolution is how much earlier than the truth a bucket's modification time can be.
const resolution = time.Second

// Remaining returns how long a lease, last written at modified, has to run at
// now. Both are by the bucket's clock.
func (r Record) Remaining(modified, now time.Time) time.Duration {
	if r.State == Released {
		return 0
	}
	return max(0, modified.Add(time.Duration(r.Duration)+resolution).Sub(now))
}

// renewed returns the record with a fresh window from now.
func (r Record) renewed(now hlc.Timestamp) Record {
	r.Renewals++
	r.State = Active
	r.Ceiling = max(r.Ceiling, now.Add(time.Duration(r.Duration)))
	return r
}

// released lowers the ceiling to the holder's actual clock, but never below what it inherited.
func (r Record) released(now hlc.Timestamp) Record {
	r.Renewals++
	r.State = Released
	r.Ceiling = max(r.Floor, min(r.Ceiling, now))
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

// A HeldError names the holder of a live lease.
type HeldError struct {
	Node, Holder, Address string
	Remaining             time.Duration
}

func (e *HeldError) Error() string {
	remedy := "wait for its lease to run out"
	if e.Address != "" {
		remedy = "connect to it at " + e.Address
	}
	return fmt.Sprintf("held by node %q (holder %s) for up to %s more: stop it, or %s",
		e.Node, e.Holder, (e.Remaining + time.Second - 1).Truncate(time.Second), remedy)
}

// Unwrap returns ErrNotCellWriter.
func (e *HeldError) Unwrap() error { return kv.ErrNotCellWriter }
