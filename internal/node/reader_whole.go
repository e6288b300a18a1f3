package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/catalog"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/hlc"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/wait"
)

const (
	// maxPasses bounds the search for a whole set of transactions. Two or three are usual.
	maxPasses = 64
	// lagPolls is how often a reader looks for the rest of a commit that replicas hold, before it reads below it.
	lagPolls = 6
)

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
	if exact {
		if err := r.awaitTails(ctx, at); err != nil {
			return 0, err
		}
	}
	if len(r.followers) == 1 {
		return at, nil
	}
	return r.settle(ctx, at, exact)
}

// awaitTails gives the bucket time to get a recent revision that may be only on replicas.
// A cell that is merely idle looks the same, so it is no error if nothing comes.
func (r *Reader) awaitTails(ctx context.Context, at hlc.Timestamp) error {
	behind := func(f *cell.Follower) bool { return f.Replicated() && f.Clock() < at }
	for range lagPolls {
		if at.Add(replica.MaxLag) < r.clock.Physical() || !slices.ContainsFunc(r.followers, behind) {
			break
		}
		if err := wait.Sleep(ctx, logPoll/2); err != nil {
			return err
		}
		if _, err := r.pass(ctx, false); err != nil {
			return err
		}
	}
	return nil
}

// settle returns at once the followers are whole up to it, or unless it is exact, a lower revision at which they are.
func (r *Reader) settle(ctx context.Context, at hlc.Timestamp, exact bool) (hlc.Timestamp, error) {
	for passes, polls := 0, 0; passes < maxPasses; {
		applied := r.applied()
		if lowest, err := r.pass(ctx, false); err != nil {
			return 0, err
		} else if lowest <= at {
			passes++
			continue
		}
		switch whole, err := r.whole(applied); {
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

// applied returns, for each follower, the highest revision that it has applied from each home.
func (r *Reader) applied() (applied []map[string]hlc.Timestamp) {
	for _, f := range r.followers {
		applied = append(applied, maps.Collect(f.Applied()))
	}
	return applied
}

// whole returns a revision up to which the followers have every part of any commit of which they have one.
// applied is from before the last pass, so that each home has been read since.
func (r *Reader) whole(applied []map[string]hlc.Timestamp) (hlc.Timestamp, error) {
	whole := hlc.Max
	for i, f := range r.followers {
		for home, revision := range applied[i] {
			// Replicas acknowledged that commit, so the bucket was not far behind it.
			if known := r.holding(home).Clock(); known < revision {
				whole = min(whole, max(known, revision.Add(-replica.MaxLag)-1))
			}
		}
		for commit := range f.Undelivered {
			for _, name := range commit.Participants {
				keys, err := coordinator.Participant(name)
				if err != nil {
					return 0, err
				}
				if slices.ContainsFunc(r.cells.Within(keys), func(info catalog.Cell) bool { return !r.holding(string(info.Span.Start)).HasStage(commit) }) {
					whole = min(whole, commit.At-1)
				}
			}
		}
	}
	return whole, nil
}

func (r *Reader) holding(key string) *cell.Follower {
	return r.followers[r.cells.Index([]byte(key))]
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
	if split, failure := r.followSplits(ctx); !split || failure != nil {
		return slices.Min(lowest), cmp.Or(failure, err)
	}
	_, err = r.pass(ctx, renew)
	return 0, err
}

// followSplits reports whether it has put new followers, which have read nothing, in place of some.
func (r *Reader) followSplits(ctx context.Context) (bool, error) {
	if !slices.ContainsFunc(r.followers, (*cell.Follower).Split) {
		return false, nil
	}
	layout, err := catalog.ReadLayout(ctx, r.Bucket)
	if err != nil || len(layout.Cells) <= len(r.cells) {
		return false, err
	}
	var followers []*cell.Follower
	for _, info := range layout.Cells {
		if r.cells.Has(info) {
			followers = append(followers, r.followers[r.cells.Index(info.Span.Start)])
		} else {
			followers = append(followers, cell.NewFollower(r.Tables, info))
		}
	}
	for i, info := range r.cells {
		if !layout.Cells.Has(info) {
			err = errors.Join(err, r.followers[i].Close())
		}
	}
	r.cells, r.followers = layout.Cells, followers
	return true, err
}
