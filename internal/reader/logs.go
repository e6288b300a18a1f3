package reader

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/cell/follower"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/tables"
)

// parallelReads bounds how many cells are read at once.
const parallelReads = 16

// logs is a reader's copy of every cell: a follower for each, which replays the cell's log from the bucket.
// One call at a time may use it.
type logs struct {
	bucket bucket.Client
	tables *tables.Env

	cells     catalog.Cells
	followers []*follower.Follower // in the order of the cells
}

func newLogs(c bucket.Client, env *tables.Env, cells catalog.Cells) *logs {
	l := &logs{bucket: c, tables: env, cells: slices.Clone(cells)}
	for _, info := range cells {
		l.followers = append(l.followers, follower.New(env, info))
	}
	return l
}

func (l *logs) followerOf(key string) *follower.Follower {
	return l.followers[l.cells.Index([]byte(key))]
}

// pass advances every follower, and returns the lowest revision that was new to any.
func (l *logs) pass(ctx context.Context, renew bool) (hlc.Timestamp, error) {
	lowest := make([]hlc.Timestamp, len(l.followers))
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for i, f := range l.followers {
		group.Go(func() (err error) {
			lowest[i], err = f.Advance(ctx, renew)
			return err
		})
	}
	err := group.Wait()
	split, failure := l.followSplits(ctx)
	if !split || failure != nil {
		return slices.Min(lowest), cmp.Or(failure, err)
	}
	// The children start from nothing, so any revision may be new.
	_, err = l.pass(ctx, renew)
	return 0, err
}

// advanceOne advances the follower of the one cell that holds keys.
func (l *logs) advanceOne(ctx context.Context, keys span.Span) (*follower.Follower, error) {
	for {
		if len(l.cells.Within(keys)) > 1 {
			return nil, errWatchAcrossCells
		}
		f := l.followers[l.cells.Index(keys.Start)]
		_, err := f.Advance(ctx, true)
		split, failure := l.followSplits(ctx)
		if !split || failure != nil {
			return f, cmp.Or(failure, err)
		}
	}
}

// followSplits reports whether it has put new followers, which have read nothing, in place of some.
func (l *logs) followSplits(ctx context.Context) (bool, error) {
	if !slices.ContainsFunc(l.followers, (*follower.Follower).Split) {
		return false, nil
	}
	layout, err := catalog.ReadLayout(ctx, l.bucket)
	if err != nil || len(layout.Cells) <= len(l.cells) {
		return false, err
	}
	var followers []*follower.Follower
	for _, info := range layout.Cells {
		if l.cells.Has(info) {
			followers = append(followers, l.followers[l.cells.Index(info.Span.Start)])
		} else {
			followers = append(followers, follower.New(l.tables, info))
		}
	}
	for i, info := range l.cells {
		if !layout.Cells.Has(info) {
			err = errors.Join(err, l.followers[i].Close())
		}
	}
	l.cells = layout.Cells
	l.followers = followers
	return true, err
}

// decision returns what the log of a transaction's home has of it so far.
func (l *logs) decision(ctx context.Context, id kernel.ID) (kernel.Decision, error) {
	return l.followerOf(id.Home).Decision(ctx, id)
}

// applyStages makes visible each stage whose home has logged its commit.
func (l *logs) applyStages(ctx context.Context) error {
	for _, f := range l.followers {
		for _, staged := range f.Staged() {
			decision, err := l.decision(ctx, staged.ID)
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

func (l *logs) lastLogged() (last hlc.Timestamp) {
	for _, f := range l.followers {
		last = max(last, f.Clock())
	}
	return last
}

// holdings are of the cells that may get more commits at or below a revision.
func (l *logs) holdings(revision hlc.Timestamp) (holdings []follower.Holding) {
	for _, f := range l.followers {
		if f.Closed() < revision {
			holdings = append(holdings, f.Holding())
		}
	}
	return holdings
}

// unminted returns the first timestamp from t on that the writers make no revision of. An embedded one mints only residue 0, and nodes all others.
func (l *logs) unminted(t hlc.Timestamp) hlc.Timestamp {
	if l.lastLogged()%hlc.Residues == 0 {
		return t.WithResidue(1)
	}
	return t.WithResidue(0)
}

// close frees what the followers have read.
func (l *logs) close() (err error) {
	for _, f := range l.followers {
		err = errors.Join(err, f.Close())
	}
	return err
}
