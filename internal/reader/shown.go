package reader

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/cell/follower"
	"github.com/picketdb/picket/internal/kv"
)

// maxShown bounds what a reader remembers of its snapshots. Each counts once, and once more for each cell that was not closed.
const maxShown = 1 << 16

// shown remembers what a reader's snapshots held.
//
// A writer closes the keys that it reads, so that nothing more commits at or below the snapshot. A reader cannot:
//
//  1. Cell 2 sends commit 5 to the bucket, and cell 1 sends commit 6, which lands first.
//  2. The reader lists cell 2 at revision 6, without commit 5.
//  3. It watches from revision 6, and commit 5 lands.
//
// So a watch from the revision of a snapshot starts where the snapshot's copy of the cell
// was closed, and leaves out what that held: see TestTrapAReaderListsAndThenWatches.
type shown struct {
	mu         sync.Mutex
	byRevision map[hlc.Timestamp]showing
	order      []hlc.Timestamp
	size       int
	highest    hlc.Timestamp // that the reader has chosen
}

// A showing is one revision as it was first shown.
type showing struct {
	// holdings are of the cells that may get more commits at or below it.
	holdings []follower.Holding
	// chosen is set if the reader came by the revision itself, and was not asked for it.
	chosen bool
}

func (s *shown) latest() hlc.Timestamp {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.highest
}

func (s *shown) lookUp(revision hlc.Timestamp) (holdings []follower.Holding, chosen bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byRevision[revision].holdings, s.byRevision[revision].chosen
}

// add reports false if the revision has been shown with other commits. The first stands, since it had the fewest.
func (s *shown) add(revision hlc.Timestamp, next showing) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if next.chosen {
		s.highest = max(s.highest, revision)
	}
	if first, ok := s.byRevision[revision]; ok {
		s.byRevision[revision] = showing{first.holdings, first.chosen || next.chosen}
		return slices.EqualFunc(first.holdings, next.holdings, follower.Holding.Equal)
	}
	if s.byRevision == nil {
		s.byRevision = map[hlc.Timestamp]showing{}
	}
	s.byRevision[revision] = next
	s.order = append(s.order, revision)
	s.size += 1 + len(next.holdings)
	for s.size > maxShown {
		oldest := s.order[0]
		s.size -= 1 + len(s.byRevision[oldest].holdings)
		delete(s.byRevision, oldest)
		s.order = s.order[1:]
	}
	return true
}

// show settles a snapshot, and remembers it.
//
// A watch is told nothing but a revision. So a snapshot of the present that needs remembering gets one of its own:
// not that of a commit, from which some watch may be resumed, nor one that has been shown with fewer commits.
func (r *Reader) show(ctx context.Context, s search) (hlc.Timestamp, error) {
	// A watch would start where an idle cell is closed, which must not be about to pass the retention.
	s.recent = s.at.Add(-min(time.Duration(r.Catalog.Retention)/8, time.Minute))
	if r.Lineage().InGap() {
		s.recent = s.at // the leases close the cells at the copy's moment, and any revision above that is in the gap
	} else if !s.exact && len(r.logs.holdings(s.at)) > 0 {
		s.at = r.logs.unminted(s.at) // before the search, which spares a second one
	}
	for {
		revision, err := r.settle(ctx, s)
		if err != nil {
			return 0, err
		}
		next := showing{holdings: r.logs.holdings(revision), chosen: !s.exact}
		if s.exact || revision < s.at {
			r.shown.add(revision, next)
			return revision, nil
		}
		_, _, inGap := r.Lineage().GapAt(span.Span{}, revision, hlc.Max)
		ambiguous := (len(next.holdings) > 0 || inGap) && revision != r.logs.unminted(revision)
		if !ambiguous {
			consistent := r.shown.add(revision, next)
			if consistent {
				return revision, nil
			}
		}
		s.at = r.logs.unminted(revision + 1)
	}
}

// Chose reports whether the reader has taken a snapshot of the present at that revision.
func (r *Reader) Chose(revision hlc.Timestamp) bool {
	_, chosen := r.shown.lookUp(revision)
	return chosen
}

// Resume returns where a watch of one cell's keys starts, to follow on from a revision.
// If that is lower, it also returns what picks the writes that the revision's snapshot held.
func (r *Reader) Resume(keys span.Span, revision hlc.Timestamp) (after hlc.Timestamp, held func(kv.Item) bool) {
	holdings, _ := r.shown.lookUp(revision)
	for _, h := range holdings {
		if h.Keys.Contains(keys.Start) {
			return h.Closed, func(write kv.Item) bool { return write.Revision <= revision && h.Has(write) }
		}
	}
	return revision, nil
}
