// Package follower reads a cell from the bucket alone, for a process that is not its writer.
// It opens the cell's checkpoint, replays the log on it, and says how much of the cell it is sure to have.
package follower

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/cell/checkpoint"
	"github.com/picketdb/picket/internal/cell/machine"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/mvcc"
	"github.com/picketdb/picket/internal/storage/tables"
	"github.com/picketdb/picket/internal/storage/wal"
)

// followTries bounds how often a reader starts over because a writer collected under it.
const followTries = 16

// A Follower reads a cell from the bucket. It takes no lease and writes nothing.
// It is not safe for concurrent use, but its snapshots are.
type Follower struct {
	env   *tables.Env
	info  catalog.Cell
	copy  *followed
	split bool
	// It has every record up to complete. promised becomes that once the log has been read again.
	complete, promised hlc.Timestamp
}

// followed is an image that lives as long as its follower or any snapshot uses it.
type followed struct {
	*checkpoint.Image
	base     string                      // the key of the checkpoint that it started from
	manifest wal.Manifest                // as it was after the last reading of the log
	ahead    map[kernel.ID]hlc.Timestamp // the revisions of the stages that it has applied before the log did
	users    atomic.Int64
}

func (f *followed) release() error {
	if f.users.Add(-1) > 0 {
		return nil
	}
	return f.LSM.Close()
}

// New makes no request.
func New(env *tables.Env, info catalog.Cell) *Follower {
	return &Follower{env: env, info: info}
}

// Advance reads at least all that was durable when it began. It returns the lowest
// revision that it had not known of, hlc.Max if there is none, or 0 if it started afresh.
// With renew set it also starts afresh to get off a checkpoint that has been replaced.
func (f *Follower) Advance(ctx context.Context, renew bool) (lowest hlc.Timestamp, err error) {
	for range followTries {
		if f.copy != nil {
			lowest, err = f.follow(ctx, wal.Resumed)
			if err == nil && (!renew || f.copy.manifest.Checkpoint == f.copy.base) {
				return lowest, nil
			}
			if ctx.Err() != nil {
				err = context.Cause(ctx)
				break
			}
			// A fresh start also tells whether an error is the store's or only this copy's.
			if err := f.Close(); err != nil {
				return 0, err
			}
		}
		err = f.start(ctx)
		if !errors.Is(err, wal.ErrCollected) || f.split {
			lowest = 0
			break
		}
	}
	if err != nil {
		return 0, errors.Join(fmt.Errorf("cell %d: %w", f.info.ID, err), f.Close())
	}
	return lowest, nil
}

func (f *Follower) start(ctx context.Context) error {
	log := wal.New(f.env.Bucket, f.info.Folder())
	m, err := log.Manifest(ctx)
	if err != nil {
		return err
	}
	f.split = m.Split != nil
	im, err := checkpoint.OpenImage(ctx, f.env, f.info, m, 0)
	if collected(ctx, f.env, log, err) {
		return wal.ErrCollected
	} else if err != nil {
		return err
	}
	f.copy = &followed{Image: im, base: m.Checkpoint, manifest: m, ahead: map[kernel.ID]hlc.Timestamp{}}
	f.copy.users.Store(1)
	if _, err := f.follow(ctx, m.Reached); err != nil {
		return errors.Join(err, f.Close())
	}
	return nil
}

func (f *Follower) follow(ctx context.Context, reached wal.Position) (hlc.Timestamp, error) {
	before := f.copy.manifest
	lowest, err := f.readLog(ctx, reached)
	// A manifest with no view says that the bucket has all that was acknowledged. But it is read after the
	// log, so if it has changed, a view may have ended in between, and put its tail in the log too late to be seen.
	if after := f.copy.manifest; err == nil && after.View == nil && after.Writes != before.Writes {
		var more hlc.Timestamp
		more, err = f.readLog(ctx, reached)
		lowest = min(lowest, more)
	}
	if err == nil {
		f.complete = max(f.complete, f.promised)
		maps.DeleteFunc(f.copy.ahead, func(_ kernel.ID, revision hlc.Timestamp) bool { return revision <= f.Clock() })
	}
	return lowest, err
}

func (f *Follower) readLog(ctx context.Context, reached wal.Position) (hlc.Timestamp, error) {
	c := f.copy
	lowest := hlc.Max
	keep := func(r *machine.Record) bool {
		f.Promise(r.At())
		if revision := r.Commits(); revision > 0 {
			lowest = min(lowest, revision)
		}
		// A reader forgets nothing: its copy of another cell may still hold the stage that needs a decision.
		return !r.Forgets()
	}
	next, m, err := c.Log.Follow(ctx, c.Next, reached, func(p wal.Position, data []byte) error {
		return c.Replay(p, data, keep)
	})
	c.Next = next
	c.manifest = m
	f.split = f.split || m.Split != nil
	if err == nil {
		err = c.LSM.Err()
	}
	return lowest, err
}

// collected reports whether err is about an object that the cell no longer needs.
func collected(ctx context.Context, env *tables.Env, log wal.Log, err error) bool {
	missing, ok := errors.AsType[*tables.MissingError](err)
	if !ok {
		return false
	}
	m, err := log.Manifest(ctx)
	if err != nil || m.Split != nil || m.Checkpoint == missing.Key {
		return m.Split != nil
	}
	current, err := tables.Load(ctx, env.Bucket, m.Checkpoint)
	if err != nil {
		// A writer that is this busy is worth another start, which finds any real damage.
		later, err := log.Manifest(ctx)
		return err == nil && later.Checkpoint != m.Checkpoint
	}
	return !current.Names(missing.Key)
}

// Split reports whether the cell has been seen to end. What the follower has is still current until the layout has its children.
func (f *Follower) Split() bool { return f.split }

// Clock returns the highest timestamp that the follower has seen.
func (f *Follower) Clock() hlc.Timestamp { return f.copy.State.Clock() }

// Promise passes on a writer's word that the bucket is complete up to t. It counts from the next Advance.
func (f *Follower) Promise(t hlc.Timestamp) { f.promised = max(f.promised, t) }

// Complete returns a timestamp up to which the follower has every record that the cell will ever have.
func (f *Follower) Complete() hlc.Timestamp { return max(f.Clock(), f.complete) }

// Closed returns a revision at or below which no later record of the log commits.
func (f *Follower) Closed() hlc.Timestamp {
	closed := f.Complete()
	for _, staged := range f.Staged() {
		closed = min(closed, staged.At)
	}
	return closed
}

// Replicated reports whether replicas may have commits that the bucket lacks.
func (f *Follower) Replicated() bool { return f.copy.manifest.View != nil }

// Reported is Replicated, where the primary says how far the bucket is complete.
func (f *Follower) Reported() bool { return f.Replicated() && f.copy.manifest.View.Reported }

// MaxLag returns how far the cell's replicas may be ahead of the bucket.
func (f *Follower) MaxLag() time.Duration { return f.copy.manifest.View.Lag() }

// Staged returns the stages whose outcome the follower does not know.
func (f *Follower) Staged() []machine.Unfinished { return f.copy.State.Staged() }

// Reservations returns the names of the outside stages that have keys in the cell.
func (f *Follower) Reservations() []string { return f.copy.State.Reservations() }

// Undelivered yields the commits that this cell has decided, and whose stages the bucket may lack.
func (f *Follower) Undelivered(yield func(machine.Unfinished) bool) { f.copy.State.Undelivered(yield) }

// HasStage reports whether the follower has come to this cell's stage of a commit.
func (f *Follower) HasStage(commit machine.Unfinished) bool {
	return f.Clock() >= commit.At || f.copy.State.HasStage(commit.ID) || f.copy.ahead[commit.ID] != 0
}

// Applied yields each home that has had a commit applied here, with the highest revision.
func (f *Follower) Applied() iter.Seq2[string, hlc.Timestamp] { return f.copy.State.AppliedHomes() }

// Decision returns what the log so far says of a transaction whose home is this
// cell, or the zero Decision if it is still open.
func (f *Follower) Decision(ctx context.Context, id kernel.ID) (decision kernel.Decision, err error) {
	err = f.copy.LSM.Use(func(db *pebble.DB) (err error) {
		decision, err = machine.LoadDecision(mvcc.Rows{DB: db}, id)
		return err
	})
	if collected(ctx, f.env, f.copy.Log, err) {
		return decision, wal.ErrCollected
	}
	return f.copy.State.Decision(id, decision), err
}

// Apply commits a stage in the follower's own copy, ahead of the log.
func (f *Follower) Apply(id kernel.ID, revision hlc.Timestamp) error {
	var batch pebble.Batch
	f.copy.ahead[id] = revision
	if err := f.copy.State.ApplyAhead(id, revision, &batch); err != nil {
		return err
	}
	return f.copy.LSM.Apply(&batch)
}

// Close drops the follower's copy. Its snapshots stay good until they are closed.
func (f *Follower) Close() error {
	c := f.copy
	f.copy = nil
	if c == nil {
		return nil
	}
	return c.release()
}
