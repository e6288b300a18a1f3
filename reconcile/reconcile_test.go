package reconcile_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/reconcile"
)

func twoSites(t *testing.T, test func(t *testing.T, a, b *site)) {
	rig.Run(t, nil, func(w *rig.World) { test(w.T, newSite(w, 0), newSite(w, -3*time.Hour, picket.SplitAt([]byte("m")))) })
}

func TestAWriteToAKeyInConflictReplacesOnlyWhatItShowed(t *testing.T) {
	twoSites(t, func(t *testing.T, a, b *site) {
		a.write(rig.Data{"k": "a", "same": "x"})
		b.write(rig.Data{"k": "b", "same": "x"})
		require.Equal(t, reconcile.Report{ToA: 2, ToB: 2, Conflicts: 1}, a.sync(b))
		hidden := a.conflicts()["k"][1]
		for _, value := range []string{"later", gone} {
			for _, at := range []*site{a, b} {
				at.write(rig.Data{"k": value})
				a.sync(b)
				require.Equal(t, map[string][]string{"k": {value, hidden}}, b.conflicts())
			}
		}
		require.Equal(t, rig.Data{"same": "x"}, b.data())
	})
}

func TestTwoSettlementsConflictOnlyIfTheyDiffer(t *testing.T) {
	twoSites(t, func(t *testing.T, a, b *site) {
		a.write(rig.Data{"agreed": "a", "disputed": "a"})
		b.write(rig.Data{"agreed": "b", "disputed": "b"})
		a.sync(b)
		a.resolve("agreed", "c")
		b.resolve("agreed", "c")
		a.resolve("disputed", gone)
		b.resolve("disputed", "d")
		a.sync(b)
		require.Equal(t, map[string][]string{"disputed": {"d", gone}}, a.conflicts())
		require.ErrorIs(t, reconcile.Resolve(a.Ctx, a.db, []byte("agreed"), nil), reconcile.ErrNoConflict)
	})
}

func TestAMergeSettlesWhatItDoesNotLeave(t *testing.T) {
	twoSites(t, func(t *testing.T, a, b *site) {
		a.write(rig.Data{"old": "a"})
		b.write(rig.Data{"old": "b"})
		a.sync(b)
		a.write(rig.Data{"new": "1", "left": "a"})
		b.write(rig.Data{"new": "2", "left": "b"})
		failure := errors.New("no way")
		_, err := reconcile.Sync(a.Ctx, a.db, b.db, reconcile.WithMerge(func(reconcile.Conflict) (reconcile.Version, error) { return reconcile.Version{}, failure }))
		require.ErrorIs(t, err, failure)
		require.Len(t, a.conflicts(), 3)

		report := a.sync(b, reconcile.WithMerge(func(c reconcile.Conflict) (reconcile.Version, error) {
			if string(c.Key) == "left" {
				return reconcile.Version{}, reconcile.ErrLeave
			}
			return reconcile.Version{Value: []byte(strings.Join(slices.Sorted(slices.Values(texts(c))), "+"))}, nil
		}))
		require.Equal(t, reconcile.Report{ToB: 2, Conflicts: 1}, report)
		require.Subset(t, b.data(), rig.Data{"old": "a+b", "new": "1+2"})
	})
}

func TestOnlyThePrefixIsSyncedAndNeverPackageTxnsKeys(t *testing.T) {
	twoSites(t, func(t *testing.T, a, b *site) {
		a.write(rig.Data{"in/1": "a", "out": "a", "_txn/identity": "a", "\x00zero": ""})
		b.write(rig.Data{"in/2": "b"})
		a.sync(b, reconcile.WithPrefix([]byte("in/")))
		require.Equal(t, rig.Data{"in/1": "a", "in/2": "b"}, b.data())
		a.sync(b)
		require.Equal(t, rig.Data{"in/1": "a", "in/2": "b", "out": "a", "\x00zero": ""}, b.data())
		_, err := reconcile.Sync(a.Ctx, a.db, a.db)
		require.ErrorContains(t, err, "the same database")
	})
}

func TestACopyOfADatabaseThatHasNeverSyncedKnowsWhatItInherited(t *testing.T) {
	for _, kind := range []catalog.Kind{catalog.Branch, catalog.Copy, files} {
		for _, compacted := range []bool{false, true} {
			rig.Run(t, nil, func(w *rig.World) {
				a := newSite(w, 0, picket.SplitAt([]byte("c")))
				a.write(rig.Data{"a puts": "0", "a deletes": "0", "b puts": "0", "b deletes": "0", "untouched": "0"})
				a.write(rig.Data{"contested": "0"})
				b := a.clone(kind, kv.Now, 0)
				a.write(rig.Data{"a puts": "a", "a deletes": gone, "contested": "a"})
				b.write(rig.Data{"b puts": "b", "b deletes": gone, "contested": "b"})
				if compacted {
					a.compact()
				}
				require.Equal(w.T, reconcile.Report{ToA: 3, ToB: 3, Conflicts: 1}, a.sync(b), kind)
				require.Equal(w.T, rig.Data{"a puts": "a", "b puts": "b", "untouched": "0", "contested": a.data()["contested"]}, b.data())
			})
		}
	}
}

func TestASiteThatIsPutBackGetsWhatItLostAndKeepsWhatItWrites(t *testing.T) {
	twoSites(t, func(t *testing.T, a, b *site) {
		a.write(rig.Data{"k": "old"})
		a.sync(b)
		a.write(rig.Data{"deleted": "stale", "replaced": "stale"})
		putBack := a.backUp()
		a.write(rig.Data{"k": "lost", "other": "lost"})
		a.sync(b)
		b.write(rig.Data{"deleted": gone, "replaced": "fresh"})

		putBack()
		a.write(rig.Data{"k": "new"})
		a.sync(b, reconcile.WithPrefix([]byte("k")))
		a.sync(b)
		require.ElementsMatch(t, []string{"lost", "new"}, b.conflicts()["k"])
		require.Equal(t, rig.Data{"k": b.data()["k"], "other": "lost", "replaced": "fresh"}, a.data())
	})
}

func TestASiteThatIsPutBackGetsWhatOnlyItsCopyHas(t *testing.T) {
	twoSites(t, func(t *testing.T, a, c *site) {
		a.write(rig.Data{"deleted": "0"})
		early := a.clone(catalog.Copy, kv.Now, 0)
		a.write(rig.Data{"deleted": gone})
		a.sync(c)
		putBack := a.backUp()
		a.write(rig.Data{"k": "precious"})
		late := a.clone(catalog.Copy, kv.Now, 0)
		a.sync(c, reconcile.WithPrefix([]byte("nothing")))

		putBack()
		for _, other := range []*site{late, c, early} {
			a.sync(other)
			require.Equal(t, rig.Data{"k": "precious"}, other.data())
		}
	})
}

func TestADeleteThatNoSyncHasSentConflictsWithACopysWrite(t *testing.T) {
	twoSites(t, func(t *testing.T, a, c *site) {
		a.write(rig.Data{"a deletes": "0", "b deletes": "0"})
		b := a.clone(catalog.Copy, kv.Now, 0)
		a.write(rig.Data{"a deletes": gone, "b deletes": "a"})
		b.write(rig.Data{"a deletes": "b", "b deletes": gone})
		a.sync(c)
		b.sync(newSite(a.World, 0))
		a.sync(b)
		require.Equal(t, map[string][]string{"a deletes": {"b", gone}, "b deletes": {"a", gone}}, a.conflicts())
	})
}

func TestACopyThatIsMadeRightAfterACommitAcrossCellsKnowsItInheritedThat(t *testing.T) {
	twoSites(t, func(t *testing.T, _, source *site) {
		source.write(rig.Data{"a": "inherited", "z": "inherited"})
		c := source.clone(catalog.Copy, kv.Now, 0)
		c.write(rig.Data{"a": "later", "z": "later"})
		require.Equal(t, reconcile.Report{ToA: 2}, source.sync(c))
	})
}

func TestSyncsBesideWritersShowWholeTransactions(t *testing.T) {
	twoSites(t, func(t *testing.T, a, b *site) {
		c := newSite(a.World, time.Hour)
		for i, at := range []*site{a, b, c} {
			at.process.SetPlan(fault.Random(uint64(i), 5*time.Millisecond, 0))
		}
		ctx, stop := context.WithTimeout(a.Ctx, time.Second)
		defer stop()
		var group errgroup.Group
		repeat := func(fn func(n int) error) {
			group.Go(func() (err error) {
				for n := 0; err == nil && ctx.Err() == nil; n++ {
					err = fn(n)
					time.Sleep(time.Millisecond)
				}
				return err
			})
		}
		repeat(func(n int) error {
			return rig.Put(a.Ctx, a.db, rig.Data{"count": strconv.Itoa(n + 1), fmt.Sprint("row", n): ""})
		})
		for _, pair := range [][2]*site{{a, b}, {b, c}, {c, a}} {
			repeat(func(int) error {
				_, err := reconcile.Sync(a.Ctx, pair[0].db, pair[1].db)
				data, readErr := rig.Read(a.Ctx, pair[1].db)
				if len(data) > 0 && data["count"] != strconv.Itoa(len(data)-1) {
					return fmt.Errorf("the count is %s, with %d rows", data["count"], len(data)-1)
				}
				return errors.Join(err, readErr)
			})
		}
		require.NoError(t, group.Wait())
		require.Greater(t, len(c.data()), 20)
		require.Empty(t, c.conflicts())
	})
}

func TestALargeSyncGoesOnWhereItStopped(t *testing.T) {
	twoSites(t, func(t *testing.T, a, b *site) {
		data := rig.Data{strings.Repeat("z", picket.MaxKeySize): strings.Repeat("v", picket.MaxValueSize)}
		for i := range 12_000 {
			data[fmt.Sprintf("k%05d", i)] = "v"
		}
		a.write(data)
		ctx, cancel := context.WithCancel(a.Ctx)
		first, err := reconcile.Sync(ctx, a.db, b.db, reconcile.OnChange(func(reconcile.Change) { cancel() }))
		require.ErrorIs(t, err, context.Canceled)
		require.Less(t, first.ToB, len(data))
		a.write(rig.Data{"k00000": gone})
		delete(data, "k00000")
		require.Equal(t, len(data)+2-first.ToB, a.sync(b).ToB)
		require.True(t, maps.Equal(data, b.data()))
	})
}

func TestLargeValuesInConflictAreKept(t *testing.T) {
	twoSites(t, func(t *testing.T, a, b *site) {
		for i := range 9 {
			a.write(rig.Data{fmt.Sprint(i): "small"})
			b.write(rig.Data{fmt.Sprint(i): strings.Repeat(fmt.Sprint(i), picket.MaxValueSize)})
		}
		require.Equal(t, 9, a.sync(b).Conflicts)
		for _, versions := range a.conflicts() {
			require.Equal(t, len("small")+picket.MaxValueSize, len(versions[0])+len(versions[1]))
		}
	})
}
