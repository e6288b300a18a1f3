package reader

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/cell/follower"
	"github.com/picketdb/picket/internal/storage/catalog"
)

// parallelReads bounds how many cells are read at once.
const parallelReads = 16

func (r *Reader) followerOf(key string) *follower.Follower {
	return r.followers[r.cells.Index([]byte(key))]
}

// pass advances every follower, and returns the lowest revision that was new to any.
func (r *Reader) pass(ctx context.Context, renew bool) (hlc.Timestamp, error) {
	lowest := make([]hlc.Timestamp, len(r.followers))
	var group errgroup.Group
	group.SetLimit(parallelReads)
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
	if !slices.ContainsFunc(r.followers, (*follower.Follower).Split) {
		return false, nil
	}
	layout, err := catalog.ReadLayout(ctx, r.Bucket)
	if err != nil || len(layout.Cells) <= len(r.cells) {
		return false, err
	}
	var followers []*follower.Follower
	for _, info := range layout.Cells {
		if r.cells.Has(info) {
			followers = append(followers, r.followers[r.cells.Index(info.Span.Start)])
		} else {
			followers = append(followers, follower.New(r.Tables, info))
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
