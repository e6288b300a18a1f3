// Package reader is the read-only process. It follows the cells' logs in the bucket, takes no lease and writes nothing.
package reader

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/cell/follower"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/wal"
)

// A Reader reads a database from the bucket. It takes no lease and writes nothing.
type Reader struct {
	*node.Store
	calls wait.Activity

	turn      *semaphore.Weighted // guards what follows
	cells     catalog.Cells
	followers []*follower.Follower
	warned    bool

	shown shown

	mu   sync.Mutex
	open map[*snapshot]struct{}
}

// Open reads only the catalog. Each snapshot then catches up with the log.
func Open(ctx context.Context, config node.Config) (*Reader, error) {
	config.ReadOnly = true
	store, err := node.OpenStore(ctx, config)
	if err != nil {
		return nil, err
	}
	r := &Reader{Store: store, turn: semaphore.NewWeighted(1), open: map[*snapshot]struct{}{}}
	for _, info := range store.Catalog.Cells {
		r.cells, r.followers = append(r.cells, info), append(r.followers, follower.New(store.Tables, info))
	}
	return r, nil
}

// Snapshot is one moment of the database: see settle.
func (r *Reader) Snapshot(ctx context.Context, read kv.Read) (snapshot kv.Snapshot, err error) {
	err = r.follow(ctx, func(ctx context.Context) (err error) {
		revision, err := r.choose(ctx, read.At)
		if err == nil && (read.At == kv.Now || !read.RevisionOnly) {
			revision, err = r.show(ctx, search{at: revision, exact: read.At != kv.Now})
		}
		if err == nil {
			snapshot, err = r.newSnapshot(revision)
		}
		return err
	})
	if err != nil && snapshot != nil {
		return nil, errors.Join(err, snapshot.Close())
	}
	return snapshot, err
}

// A Source is the database at one moment, to make another from.
type Source struct {
	Revision  hlc.Timestamp
	Cells     catalog.Cells
	Followers []*follower.Follower
	// Shares say of each cell how far it is certain that no commit is still to come.
	Shares []kv.Share
}

// Export hands fn a source, whose followers it may use up.
func (r *Reader) Export(ctx context.Context, at hlc.Timestamp, fn func(Source) error) error {
	return r.follow(ctx, func(ctx context.Context) error {
		revision, err := r.choose(ctx, at)
		if err == nil {
			revision, err = r.settle(ctx, search{at: revision, exact: at != kv.Now, lasting: true})
		}
		if err == nil {
			err = fn(Source{Revision: revision, Cells: r.cells, Followers: r.followers, Shares: r.shares()})
		}
		for _, f := range r.followers {
			err = errors.Join(err, f.Close())
		}
		return err
	})
}

func (r *Reader) shares() []kv.Share {
	shares := make([]kv.Share, len(r.followers))
	for i, f := range r.followers {
		through := f.Complete()
		for _, staged := range f.Staged() {
			// If it commits, that is above its stage, and in a part of its home's log that has not been read.
			through = min(through, max(staged.At, r.followerOf(staged.ID.Home).Complete()))
		}
		shares[i] = kv.Share{Start: r.cells[i].Span.Start, Through: through}
	}
	return shares
}

func (r *Reader) warnOfReplicas(revision hlc.Timestamp) {
	if !r.warned && slices.ContainsFunc(r.followers, (*follower.Follower).Replicated) {
		r.warned = true
		r.Logger.Warn("this reads the store alone, and the last commits may be only on replicas", "as_of", revision.Time().Format(time.RFC3339Nano))
	}
}

// follow gives fn the followers to itself, and runs it again if a writer collects what it needs.
func (r *Reader) follow(ctx context.Context, fn func(context.Context) error) error {
	ctx, done, err := r.calls.Begin(ctx)
	if err != nil {
		return err
	}
	defer done()
	if err := r.turn.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer r.turn.Release(1)
	for range 3 {
		if err = fn(ctx); !errors.Is(err, wal.ErrCollected) {
			break
		}
	}
	// A store that has handed over is not written again, and would pass for an idle one.
	return r.Named(cmp.Or(r.CheckHere(ctx), err))
}

func (r *Reader) decision(ctx context.Context, id kernel.ID) (kernel.Decision, error) {
	return r.followerOf(id.Home).Decision(ctx, id)
}

func (r *Reader) applyStages(ctx context.Context) error {
	for _, f := range r.followers {
		for _, staged := range f.Staged() {
			decision, err := r.decision(ctx, staged.ID)
			if err == nil && decision.Outcome == kernel.Committed {
				err = f.Apply(staged.ID, hlc.Timestamp(decision.Revision))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// Outcome returns what the log says of a transaction so far, or the zero Decision if it is still open.
func (r *Reader) Outcome(ctx context.Context, id kernel.ID) (decision kernel.Decision, err error) {
	if err := r.Catalog.CheckID(id); err != nil {
		return decision, r.Named(err)
	}
	err = r.follow(ctx, func(ctx context.Context) (err error) {
		if _, err = r.pass(ctx, true); err == nil {
			decision, err = r.decision(ctx, id)
		}
		return err
	})
	return decision, err
}

// InDoubt returns the cells, and for each the stages that no log has decided yet.
func (r *Reader) InDoubt(ctx context.Context) (cells catalog.Cells, inDoubt [][]cell.Unfinished, err error) {
	err = r.follow(ctx, func(ctx context.Context) error {
		// The second pass reads each home after the stages that the first has found.
		for _, renew := range []bool{true, false} {
			if _, err := r.pass(ctx, renew); err != nil {
				return err
			}
		}
		cells, inDoubt = r.cells, make([][]cell.Unfinished, len(r.followers))
		for i, f := range r.followers {
			for _, staged := range f.Staged() {
				if decision, err := r.decision(ctx, staged.ID); err != nil {
					return err
				} else if decision.Outcome == 0 {
					inDoubt[i] = append(inDoubt[i], staged)
				}
			}
		}
		return nil
	})
	return cells, inDoubt, err
}

// Close also closes the snapshots that are still open.
func (r *Reader) Close() error {
	if !r.calls.End(0) {
		return nil
	}
	var err error
	r.mu.Lock()
	defer r.mu.Unlock()
	for s := range r.open {
		err = errors.Join(err, s.free())
	}
	for _, f := range r.followers {
		err = errors.Join(err, f.Close())
	}
	return r.Named(errors.Join(err, r.Store.Close()))
}
