package sim

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/rig"
	"github.com/picketdb/picket/internal/wait"
)

// A glimpse is one snapshot that a reader with no lease took of the bucket.
type glimpse rig.Data

func (s *simulation) startReader(ctx context.Context, group *sync.WaitGroup) {
	config, d := s.World.Process("reader", picket.ReadOnly()).Config, newDice(s.seed, 5)
	group.Go(func() {
		for wait.Sleep(ctx, d.between(time.Second, 5*time.Second)) == nil {
			// There may be no database yet, or no time left.
			if db, err := picket.Open(ctx, config.Store, rig.Using(config)); err == nil {
				if data, err := rig.Read(ctx, db); db.Close() == nil && err == nil {
					s.glimpses = append(s.glimpses, glimpse(data))
				}
			}
		}
	})
}

// checkGlimpses requires each to hold only what committed, and with any write of a commit, all its others or later ones.
func (t *truth) checkGlimpses(glimpses []glimpse) error {
	for _, g := range glimpses {
		seen := map[string]int64{}
		for _, key := range slices.Concat(lists, registers) {
			value, found := g[key]
			if !found {
				continue
			}
			i := slices.IndexFunc(t.versions[key], func(v version) bool { return v.value == value })
			if i < 0 {
				return fmt.Errorf("P1: a reader of the bucket saw %s = %q, which never committed", key, lastOf(value))
			}
			seen[key] = t.versions[key][i].revision
		}
		for _, commit := range t.commits {
			shown := slices.ContainsFunc(commit.Changes, func(c picket.Change) bool { return seen[string(c.Key)] == commit.Revision })
			if shown && slices.ContainsFunc(commit.Changes, func(c picket.Change) bool { return seen[string(c.Key)] < commit.Revision }) {
				return fmt.Errorf("P3: a reader of the bucket saw a part of revision %d", commit.Revision)
			}
		}
	}
	return nil
}
