package sim

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/testing/rig"
)

// A listing is one snapshot that a reader with no lease took of the bucket, and what the reader was then told had followed it.
type listing struct {
	glimpse
	revision int64
	// history is that of a later snapshot, whose contents are later. watched is from a watch of each cell.
	history, watched []picket.Commit
	later            rig.Data
}

func (s *simulation) startReader(ctx context.Context, group *sync.WaitGroup) {
	d := s.dice.fork()
	b := s.newBystander("reader", d, picket.ReadOnly())
	group.Go(func() {
		for wait.Sleep(ctx, d.between(0, 3*time.Second)) == nil {
			// There may be no database yet, or no time left.
			if db, err := picket.Open(ctx, b.Store, rig.Using(b.Config)); err == nil {
				b.provoke(ctx)
				s.listAndFollow(ctx, db, d.between(500*time.Millisecond, 3*time.Second))
				_ = db.Close() // it has written nothing
			}
		}
	})
}

// listAndFollow keeps what it got before any failure.
func (s *simulation) listAndFollow(ctx context.Context, db *picket.DB, pause time.Duration) {
	l := &listing{glimpse: glimpse{who: "a reader of the bucket", began: s.history.now()}}
	err := db.View(ctx, func(tx *picket.Tx) (err error) {
		l.revision = tx.Revision()
		l.data, err = rig.Contents(tx)
		return err
	})
	if err != nil {
		return
	}
	s.history.note("a reader lists at %d, having begun at %s", l.revision, l.began.time)
	s.listings = append(s.listings, l)
	if wait.Sleep(ctx, pause) != nil {
		return
	}
	err = db.View(ctx, func(tx *picket.Tx) (err error) {
		if l.history, err = collect(tx.History(picket.Range{}, l.revision)); err == nil {
			l.later, err = rig.Contents(tx)
		}
		return err
	})
	if err != nil {
		l.later = nil
	}
	layout, _ := catalog.ReadLayout(ctx, s.World.Client) // it fails only when ctx has ended
	for _, info := range layout.Cells {
		watching, cancel := context.WithTimeout(ctx, 400*time.Millisecond)
		commits, _ := collect(db.Watch(watching, picket.Range(info.Span), picket.AfterRevision(l.revision))) // it ends only by failing
		cancel()
		l.watched = append(l.watched, commits...)
	}
}

// collect returns what came before the error too.
func collect(commits iter.Seq2[picket.Commit, error]) (all []picket.Commit, _ error) {
	for commit, err := range commits {
		if err != nil {
			return all, err
		}
		all = append(all, commit)
	}
	return all, nil
}

// checkListing requires a moment, and after it each key's next versions, with none left out and none twice.
func (s *simulation) checkListing(t *truth, l *listing) error {
	lacking, err := s.checkMoment(t, l.glimpse)
	if err != nil {
		return err
	}
	var lackingLater cut
	if l.later != nil {
		if lackingLater, err = t.cutOf(l.who, l.later); err != nil {
			return err
		}
	}
	for key, versions := range t.versions {
		next := lacking.after(versions)
		watched, history := versionsOf(key, l.watched), versionsOf(key, l.history)
		if len(watched) > len(next) || !slices.Equal(watched, next[:len(watched)]) {
			return fmt.Errorf("a watch from a reader's revision %d did not go on with %s from where its list had it", l.revision, key)
		}
		if count := len(next) - len(lackingLater.after(versions)); l.later != nil && count >= 0 && !slices.Equal(history, next[:count]) {
			return fmt.Errorf("a watch by history from a reader's revision %d did not take %s from one list to the next", l.revision, key)
		}
	}
	return nil
}

func versionsOf(key string, commits []picket.Commit) (versions []version) {
	for _, commit := range commits {
		for _, change := range commit.Changes {
			if string(change.Key) == key {
				versions = append(versions, version{commit.Revision, string(change.Value)})
			}
		}
	}
	return versions
}
