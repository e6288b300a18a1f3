package sim

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/testing/rig"
)

// A watch is what one watcher has been given. It has a new stretch each time that it has fallen behind the retention.
type watch struct {
	keys      span.Span
	stretches []*stretch
	// position is where it resumes.
	position atomic.Int64
	// refused is set if it was told that a revision is too old, which was not.
	refused error
}

// A stretch must have each commit after a revision, up to its last.
type stretch struct {
	after   int64
	commits []picket.Commit
}

func newWatch(keys span.Span) *watch { return &watch{keys: keys, stretches: []*stretch{{}}} }

func (w *watch) add(commit picket.Commit) {
	last := w.stretches[len(w.stretches)-1]
	last.commits = append(last.commits, commit)
	w.position.Store(commit.Revision)
}

// skipTo is for a watcher that has been told that its position is too old.
func (s *simulation) skipTo(w *watch, revision int64) {
	age := time.Now().Add(rig.Skew).Sub(hlc.Timestamp(w.position.Load()).Time())
	if s.Retention == 0 || age < s.Retention-time.Second && !s.BadClocks {
		w.refused = fmt.Errorf("a watch was refused revision %d, which was %s old", w.position.Load(), age)
	}
	w.stretches = append(w.stretches, &stretch{after: revision})
	w.position.Store(revision)
}

func (s *simulation) startWatches(ctx context.Context, group *sync.WaitGroup) {
	for i, keys := range []span.Span{{}, {Start: []byte("b2"), End: []byte("c2")}} {
		w, doors := newWatch(keys), s.doors(fmt.Sprint("watcher", i+1))
		s.watches = append(s.watches, w)
		group.Go(func() {
			_ = wait.Sleep(ctx, s.Unwatched) // if ctx ends, so does the loop
			for n := 0; wait.Sleep(ctx, 500*time.Millisecond) == nil; n++ {
				_ = doors[n%len(doors)](ctx, func(ctx context.Context, db *picket.DB) error { return s.follow(ctx, db, w) }) // it ends only by failing
			}
		})
	}
	if s.Nodes > 0 {
		s.watches = append(s.watches, s.watchViaEtcd(ctx, group))
	}
}

// doors are the ways to the database that last to the end of the run.
func (s *simulation) doors(name string) (doors []door) {
	if s.Nodes > 0 {
		return []door{s.dialled(name)}
	}
	for _, app := range s.apps {
		doors = append(doors, embedded(app))
	}
	return doors
}

// follow gives up after a while, since an application that has lost its cells to another would wait for ever.
func (s *simulation) follow(ctx context.Context, db *picket.DB, w *watch) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for commit, err := range db.Watch(ctx, picket.Range(w.keys), picket.AfterRevision(w.position.Load())) {
		if errors.Is(err, picket.ErrTooOld) {
			return db.View(ctx, func(tx *picket.Tx) error {
				s.skipTo(w, tx.Revision())
				return nil
			})
		} else if err != nil {
			return err
		}
		w.add(commit)
		s.history.sighted(commit.Revision)
	}
	return nil
}

func (t *truth) checkWatch(w *watch) error {
	for _, got := range w.stretches {
		var want []picket.Commit
		for _, commit := range t.commits {
			commit.Changes = slices.DeleteFunc(slices.Clone(commit.Changes), func(c picket.Change) bool { return !w.keys.Contains(c.Key) })
			if len(commit.Changes) > 0 && commit.Revision > got.after {
				want = append(want, commit)
			}
		}
		for i, commit := range got.commits {
			if i == len(want) || !reflect.DeepEqual(commit, want[i]) {
				return fmt.Errorf("a watch of %q got revision %d, which is not the store's next commit, whole", w.keys, commit.Revision)
			}
		}
		if last := got == w.stretches[len(w.stretches)-1]; last && len(got.commits) < len(want) && want[len(got.commits)].Revision <= w.position.Load() {
			return fmt.Errorf("a watch of %q went past revision %d", w.keys, want[len(got.commits)].Revision)
		}
	}
	return w.refused
}
