package reader

import (
	"maps"
	"slices"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
)

// applied returns, for each follower, the highest revision that it has applied from each home.
func (l *logs) applied() (applied []map[string]hlc.Timestamp) {
	for _, f := range l.followers {
		applied = append(applied, maps.Collect(f.Applied()))
	}
	return applied
}

// whole returns a revision up to which the followers have every part of any commit of which they have one.
// applied is from before the last pass, so that each home has been read since.
//
// Where primaries report how far the bucket is complete, that says more. Those of format 1's release do not,
// and this is then all that keeps a reader from half a transaction.
func (l *logs) whole(applied []map[string]hlc.Timestamp) (hlc.Timestamp, error) {
	whole := hlc.Max
	for i, f := range l.followers {
		for home, revision := range applied[i] {
			// Replicas acknowledged that commit, so the bucket was not far behind it.
			if known := l.followerOf(home).Clock(); known < revision {
				whole = min(whole, max(known, revision.Add(-l.followerOf(home).MaxLag())-1))
			}
		}
		for commit := range f.Undelivered {
			for _, name := range commit.Participants {
				keys, err := coordinator.Participant(name)
				if err != nil {
					return 0, err
				}
				lacksStage := func(info catalog.Cell) bool { return !l.followerOf(string(info.Span.Start)).HasStage(commit) }
				if slices.ContainsFunc(l.cells.Within(keys), lacksStage) {
					whole = min(whole, commit.At-1)
				}
			}
		}
	}
	return whole, nil
}

// reported returns a revision up to which the followers have all that replicas have acknowledged, as far as their primaries report it.
func (l *logs) reported() hlc.Timestamp {
	least := hlc.Max
	for _, f := range l.followers {
		if f.Reported() {
			least = min(least, f.Complete())
		}
	}
	return least
}

// shares says of each cell how far it is certain that no commit is still to come.
func (l *logs) shares() []kv.Share {
	shares := make([]kv.Share, len(l.followers))
	for i, f := range l.followers {
		through := f.Complete()
		for _, staged := range f.Staged() {
			// If it commits, that is above its stage, and in a part of its home's log that has not been read.
			through = min(through, max(staged.At, l.followerOf(staged.ID.Home).Complete()))
		}
		shares[i] = kv.Share{Start: l.cells[i].Span.Start, Through: through}
	}
	return shares
}
