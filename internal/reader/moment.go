package reader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/cell/follower"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/placement"
)

const (
	// maxPasses bounds the search for a moment. Two or three are usual.
	maxPasses = 64
	// A reader that lacks part of a moment looks again every lagPoll, for a heartbeat's time and lagPatience more.
	lagPoll     = 250 * time.Millisecond
	lagPatience = 1500 * time.Millisecond
	// maxRewind is how far below the latest revision a reader goes for a moment, without being asked to.
	maxRewind = time.Minute
)

// choose reads the logs once, and returns the revision to look for: the latest, or the one that was asked for.
func (r *Reader) choose(ctx context.Context, at hlc.Timestamp) (hlc.Timestamp, error) {
	if _, err := r.logs.pass(ctx, true); err != nil {
		return 0, err
	}
	if err := r.FollowGaps(ctx); err != nil {
		return 0, err
	}
	// A copy that has had a writer is past its gap, though nothing may have been logged since.
	latest := max(r.logs.lastLogged(), r.shown.latest(), r.Lineage().GapsEnd())
	switch {
	case at == kv.Now:
		return latest, nil
	case at > max(latest, r.Clock().Physical()).Add(time.Millisecond):
		return 0, kv.FutureError(at)
	}
	return at, nil
}

// A search is for the moment at a revision, which choose has returned.
type search struct {
	at hlc.Timestamp
	// exact rules out a lower revision.
	exact bool
	// lasting is set for a copy. That never learns of a commit which is on its way, so it is worth a wait to know that there is none.
	lasting bool
	// recent is how far every cell should be known to be complete, if its lease can say so.
	recent hlc.Timestamp

	// reports is what the writers say. It is nil until that has been read.
	reports *placement.Reports
	// present is set if the search is for a later time than any record has. Writers are in no hurry to report that.
	present bool
	giveUp  time.Time
}

// wants reports whether a writer's word would add to what a follower has.
func (s *search) wants(f *follower.Follower) bool {
	return f.Complete() < s.at && (f.Replicated() || s.lasting || f.Complete() < s.recent)
}

// settle makes the followers one moment of the database, and returns its revision.
//
// A moment has whole transactions, and with each of them every one that it could have seen, or that had returned before it began.
// All of those have lower timestamps. So it is enough to have, up to the revision, every record that has been durable:
//
//   - The logs cannot be read at one instant. But if a whole pass adds nothing at or below the revision, what
//     was known before it was all that the bucket had. Only applyStages may come after that pass: see TestTrapACopyIsTorn.
//   - Replicas make a record durable before the bucket has it, and such a cell looks like an idle one. So its log
//     has to get to the revision, or its writer has to say that nothing is missing: see TestTrapACopyLacksAnEarlierCommit.
func (r *Reader) settle(ctx context.Context, s search) (revision hlc.Timestamp, err error) {
	var hasTails bool
	if s.lasting && !s.exact && slices.ContainsFunc(r.logs.followers, (*follower.Follower).Reported) {
		if hasTails, err = r.awaitTails(ctx, &s); err != nil {
			return 0, err
		}
	}
	revision = s.at
	if len(r.logs.followers) > 1 || s.wants(r.logs.followers[0]) {
		if revision, err = r.find(ctx, &s); err != nil {
			return 0, err
		}
	}
	switch {
	case revision < s.at && s.exact:
		return 0, fmt.Errorf("revision %d is %w for a reader of the store: %w", s.at, kv.ErrFuture, lagError(revision))
	case revision < s.at.Add(-maxRewind):
		return 0, lagError(revision)
	case revision < s.at || !hasTails:
		r.warnOfReplicas(revision)
	}
	return revision, r.logs.applyStages(ctx)
}

// awaitTails raises the search to the present, and reports whether the bucket has got there.
// What replicas have just acknowledged is not in it yet, and a backup is expected to have that.
func (r *Reader) awaitTails(ctx context.Context, s *search) (bool, error) {
	latest := s.at
	present := r.Clock().Physical().Add(node.DefaultMaxOffset)
	s.at = max(latest, present)
	s.present = true
	for {
		if err := r.gather(ctx, s); err != nil {
			return false, err
		}
		if _, err := r.logs.pass(ctx, false); err != nil {
			return false, err
		}
		if r.logs.reported() >= present || time.Now().After(s.giveUp) {
			break
		}
		if err := wait.Sleep(ctx, lagPoll); err != nil {
			return false, err
		}
	}
	// This process's clock may be ahead, so the revision is one that a writer has reached.
	var reached hlc.Timestamp
	for _, f := range r.logs.followers {
		reached = max(reached, f.Complete())
	}
	s.at = max(latest, min(present, reached))
	return r.logs.reported() >= present, nil
}

func lagError(whole hlc.Timestamp) error {
	return fmt.Errorf("the store is whole only up to revision %d (%s), and replicas may hold what came after: "+
		"read at that revision, ask a node, or see in picket status which cell waits", whole, whole.Time().Format(time.RFC3339))
}

// find returns the revision that is searched for, or once it has waited long enough, the highest at which the followers are a moment.
func (r *Reader) find(ctx context.Context, s *search) (hlc.Timestamp, error) {
	for passes := 0; passes < maxPasses; {
		if slices.ContainsFunc(r.logs.followers, s.wants) {
			if err := r.gather(ctx, s); err != nil {
				return 0, err
			}
		}
		applied := r.logs.applied()
		lowest, err := r.logs.pass(ctx, false)
		if err != nil {
			return 0, err
		}
		if lowest <= s.at {
			passes++
			continue
		}
		whole, err := r.logs.whole(applied)
		if err != nil {
			return 0, err
		}
		if s.giveUp.IsZero() {
			s.giveUp = time.Now().Add(lagPatience)
		}
		if whole >= s.at && !r.expects(s) || time.Now().After(s.giveUp) {
			return min(s.at, whole, r.logs.reported()), nil
		}
		if err := wait.Sleep(ctx, lagPoll); err != nil {
			return 0, err
		}
	}
	return 0, errors.New("the writer moves faster than this reader can follow")
}

// expects reports whether something that the search wants is likely to come soon: a tail, a report, or the end of a stage.
func (r *Reader) expects(s *search) bool {
	for i, f := range r.logs.followers {
		alive := s.reports != nil && s.reports.Prompt[r.logs.cells[i].ID] || len(f.Staged()) > 0
		if s.wants(f) && (f.Replicated() || s.lasting && alive) {
			return true
		}
	}
	return false
}

// gather tells the followers what their writers have promised. The cells' own leases are read once, for those that were released.
func (r *Reader) gather(ctx context.Context, s *search) error {
	reports, err := placement.ReadReports(ctx, r.Bucket, r.Catalog.Format < codec.Format)
	if err != nil {
		return err
	}
	first := s.reports == nil
	if first {
		interval := reports.Heartbeat
		if s.present {
			interval = max(interval, reports.Renewal)
		}
		s.giveUp = time.Now().Add(interval + lagPatience)
	}
	s.reports = &reports

	// The first cell's lease may speak for the others, if it is read before them.
	var whole bucket.Text[lease.Record]
	if first && slices.ContainsFunc(r.logs.followers, s.wants) {
		whole, err = lease.Read(ctx, r.Bucket, r.logs.cells[0].LeaseKey())
		if err != nil {
			return err
		}
	}
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for i, f := range r.logs.followers {
		info := r.logs.cells[i]
		f.Promise(reports.Complete[info.ID])
		if !first || !s.wants(f) {
			continue
		}
		group.Go(func() error {
			held, err := lease.Read(ctx, r.Bucket, info.LeaseKey())
			f.Promise(held.Value.Complete)
			if !f.Replicated() {
				f.Promise(held.Value.FinalUnder(whole.Value))
			}
			return err
		})
	}
	return group.Wait()
}
