package reader

import (
	"maps"
	"slices"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/catalog"
)

// applied returns, for each follower, the highest revision that it has applied from each home.
func (r *Reader) applied() (applied []map[string]hlc.Timestamp) {
	for _, f := range r.followers {
		applied = append(applied, maps.Collect(f.Applied()))
	}
	return applied
}

// whole returns a revision up to which the followers have every part of any commit of which they have one.
// applied is from before the last pass, so that each home has been read since.
//
// Where primaries report how far the bucket is complete, that says more. Those of format 1's release do not,
// and this is then all that keeps a reader from half a transaction.
func (r *Reader) whole(applied []map[string]hlc.Timestamp) (hlc.Timestamp, error) {
	whole := hlc.Max
	for i, f := range r.followers {
		for home, revision := range applied[i] {
			// Replicas acknowledged that commit, so the bucket was not far behind it.
			if known := r.followerOf(home).Clock(); known < revision {
				whole = min(whole, max(known, revision.Add(-replica.MaxLag)-1))
			}
		}
		for commit := range f.Undelivered {
			for _, name := range commit.Participants {
				keys, err := coordinator.Participant(name)
				if err != nil {
					return 0, err
				}
				if slices.ContainsFunc(r.cells.Within(keys), func(info catalog.Cell) bool { return !r.followerOf(string(info.Span.Start)).HasStage(commit) }) {
					whole = min(whole, commit.At-1)
				}
			}
		}
	}
	return whole, nil
}
