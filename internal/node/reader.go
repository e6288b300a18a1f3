package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/catalog"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/hlc"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/wait"
	"github.com/picketdb/picket/internal/wal"
	"github.com/picketdb/picket/txn"
)

const (
	// maxPasses bounds the search for a whole set of transactions. Two or three are usual.
	maxPasses = 64
	// lagPolls is how often a reader looks for the rest of a commit that replicas hold, before it reads below it.
	lagPolls = 6
)

// A Reader reads a database from the bucket. It takes no lease and writes nothing.
type Reader struct {
	*Store
	calls Activity

	turn      *semaphore.Weighted // guards followers and warned
	followers []*cell.Follower
	warned    bool

	mu   sync.Mutex
	open map[*readerSnapshot]struct{}
}

// OpenReader reads only the catalog. Each snapshot then catches up with the log.
func OpenReader(ctx context.Context, config Config) (*Reader, error) {
	config.ReadOnly = true
	store, err := OpenStore(ctx, config)
	if err != nil {
		return nil, err
	}
	r := &Reader{Store: store, turn: semaphore.NewWeighted(1), open: map[*readerSnapshot]struct{}{}}
	for _, info := range store.Catalog.Cells {
		r.followers = append(r.followers, cell.NewFollower(store.Tables, info))
	}
	return r, nil
}

// Snapshot holds whole transactions only, and all that the bucket had whole before the call.
func (r *Reader) Snapshot(ctx context.Context, read Read) (snapshot Snapshot, err error) {
	err = r.follow(ctx, func(ctx context.Context) (err error) {
		revision, err := r.catchUp(ctx, read.At)
		if err == nil {
			r.warnOfReplicas()
			err = r.applyStages(ctx)
		}
		if err == nil {
			snapshot, err = r.snapshot(revision)
		}
		return err
	})
	return snapshot, err
}

func (r *Reader) warnOfReplicas() {
	if !r.warned && slices.ContainsFunc(r.followers, (*cell.Follower).Replicated) {
		r.warned = true
		r.Logger.Warn("this reads the store alone, and the last commits may be only on replicas")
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
	return r.Named(err)
}

// catchUp reads the logs until a whole pass brings nothing new at or below the snapshot.
//
// The logs cannot be read at one instant. But a commit's stages, and every commit
// that it depends on, are durable before it is, and have lower timestamps. So if a
// pass adds nothing, what was known before it lacked nothing, unless replicas have it.
func (r *Reader) catchUp(ctx context.Context, at hlc.Timestamp) (hlc.Timestamp, error) {
	if _, err := r.pass(ctx, true); err != nil {
		return 0, err
	}
	var latest hlc.Timestamp
	for _, f := range r.followers {
		latest = max(latest, f.Clock())
	}
	if at > max(latest, r.clock.Physical().Add(time.Millisecond)) {
		return 0, FutureError(at)
	}
	exact := at != Now
	if !exact {
		at = latest
	}
	if len(r.followers) == 1 {
		return at, nil
	}
	for passes, polls := 0, 0; passes < maxPasses; {
		if lowest, err := r.pass(ctx, false); err != nil {
			return 0, err
		} else if lowest <= at {
			passes++
			continue
		}
		switch whole, err := r.whole(); {
		case err != nil || whole >= at:
			return at, err
		case polls < lagPolls:
			polls++
			if err := wait.Sleep(ctx, logPoll/2); err != nil {
				return 0, err
			}
		case exact:
			return 0, fmt.Errorf("revision %d is %w for a reader of the store: replicas still hold part of a commit below it", at, ErrFuture)
		default:
			return whole, nil
		}
	}
	return 0, errors.New("the writer moves faster than this reader can follow")
}

// whole returns a revision up to which the followers have every part of any commit of which they have one.
func (r *Reader) whole() (hlc.Timestamp, error) {
	whole := hlc.Max
	for _, f := range r.followers {
		for home, revision := range f.Applied() {
			// Replicas acknowledged that commit, so the bucket was not far behind it.
			if known := r.holding(home).Clock(); known < revision {
				whole = min(whole, max(known, revision.Add(-replica.MaxLag)-1))
			}
		}
		for commit := range f.Undelivered {
			for _, name := range commit.Participants {
				cells, err := coordinator.Participant(r.Catalog.Cells, name)
				if err != nil {
					return 0, err
				}
				if slices.ContainsFunc(cells, func(info catalog.Cell) bool { return !r.holding(string(info.Span.Start)).HasStage(commit) }) {
					whole = min(whole, commit.At-1)
				}
			}
		}
	}
	return whole, nil
}

func (r *Reader) holding(key string) *cell.Follower {
	return r.followers[r.Catalog.Cells.Index([]byte(key))]
}

// pass advances every follower, and returns the lowest revision that was new to any.
func (r *Reader) pass(ctx context.Context, renew bool) (hlc.Timestamp, error) {
	lowest := make([]hlc.Timestamp, len(r.followers))
	var group errgroup.Group
	group.SetLimit(parallelOpens)
	for i, f := range r.followers {
		group.Go(func() (err error) {
			lowest[i], err = f.Advance(ctx, renew)
			return err
		})
	}
	err := group.Wait()
	return slices.Min(lowest), err
}

func (r *Reader) decision(ctx context.Context, id txn.ID) (txn.Decision, error) {
	return r.holding(id.Home).Decision(ctx, id)
}

func (r *Reader) applyStages(ctx context.Context) error {
	for _, f := range r.followers {
		for _, staged := range f.Staged() {
			decision, err := r.decision(ctx, staged.ID)
			if err == nil && decision.Outcome == txn.Committed {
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
func (r *Reader) Outcome(ctx context.Context, id txn.ID) (decision txn.Decision, err error) {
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

// InDoubt returns, for each cell, the stages that no log has decided yet.
func (r *Reader) InDoubt(ctx context.Context) (inDoubt [][]cell.Unfinished, err error) {
	err = r.follow(ctx, func(ctx context.Context) error {
		if _, err := r.catchUp(ctx, Now); err != nil {
			return err
		}
		inDoubt = make([][]cell.Unfinished, len(r.followers))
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
	return inDoubt, err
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
