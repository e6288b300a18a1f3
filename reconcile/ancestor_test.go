package reconcile_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/reconcile"
)

// none stands for the ancestor of a conflict that has none.
const none = "none"

func ancestorOf(c reconcile.Conflict) string {
	if c.Ancestor == nil {
		return none
	}
	return string(c.Ancestor.Value)
}

func (s *site) ancestors() rig.Data {
	s.T.Helper()
	ancestors := rig.Data{}
	for c, err := range reconcile.Conflicts(s.Ctx, s.db, picket.Range{}) {
		require.NoError(s.T, err)
		ancestors[string(c.Key)] = ancestorOf(c)
	}
	return ancestors
}

// record returns what sync has stored for a key.
func (s *site) record(key string) (stored []byte) {
	require.NoError(s.T, s.db.View(s.Ctx, func(tx *picket.Tx) (err error) {
		stored, err = tx.Space("sync.records").Get([]byte(key))
		return err
	}))
	return stored
}

// toFormat1 leaves a key's record as the release that had no ancestors would have. The key must be as sync last saw it.
func (s *site) toFormat1(key string) {
	var fields []cbor.RawMessage
	require.NoError(s.T, cbor.Unmarshal(s.record(key)[1:], &fields))
	encoded, err := cbor.Marshal(fields[:3])
	require.NoError(s.T, err)
	require.NoError(s.T, s.db.Update(s.Ctx, func(tx *picket.Tx) error {
		return tx.Space("sync.records").Put([]byte(key), append([]byte{1}, encoded...))
	}))
}

func TestAConflictHasItsAncestorOrSaysThatItHasNone(t *testing.T) {
	twoSites(t, func(t *testing.T, a, b *site) {
		a.write(rig.Data{"both put": "first", "one deletes": "0", "empty": "", "made again": "0", "agreed": "0"})
		b.write(rig.Data{"agreed": "0"})
		a.sync(b)
		b.write(rig.Data{"both put": "0", "made again": gone})
		a.sync(b)
		a.write(rig.Data{"both put": "unseen"})
		a.write(rig.Data{"both put": "a", "one deletes": gone, "empty": "a", "made again": "a", "agreed": "a", "made": "a"})
		b.write(rig.Data{"both put": "b", "one deletes": "b", "empty": "b", "made again": "b", "agreed": "b", "made": "b"})
		a.compact()
		a.sync(b)
		want := rig.Data{"both put": "0", "one deletes": "0", "empty": "", "made again": none, "agreed": "0", "made": none}
		require.Equal(t, want, a.ancestors())
		require.Equal(t, want, b.ancestors())

		got := rig.Data{}
		a.sync(b, reconcile.WithMerge(func(c reconcile.Conflict) (reconcile.Version, error) {
			got[string(c.Key)] = ancestorOf(c)
			return c.Versions[0], nil
		}))
		require.Equal(t, want, got)
	})
}

func TestALargeAncestorIsThereForTheRetention(t *testing.T) {
	twoSites(t, func(t *testing.T, a, b *site) {
		large := strings.Repeat("v", 513)
		a.write(rig.Data{"k": large})
		a.sync(b)
		require.Less(t, len(a.record("k")), 200)
		a.compact()
		a.write(rig.Data{"k": "a"})
		b.write(rig.Data{"k": "b"})
		a.sync(b)
		require.Equal(t, rig.Data{"k": large}, a.ancestors())
		require.Equal(t, rig.Data{"k": large}, b.ancestors())
		a.compact()
		require.Equal(t, rig.Data{"k": none}, a.ancestors())
	})
}

func TestThreeVersionsHaveAnAncestorOnlyIfEachTwoHaveTheSame(t *testing.T) {
	twoSites(t, func(t *testing.T, a, b *site) {
		c := newSite(a.World, 0)
		a.write(rig.Data{"star": "10", "fork": "10"})
		a.sync(c)
		a.write(rig.Data{"fork": "20"})
		a.sync(b)
		a.write(rig.Data{"star": "11", "fork": "21"})
		b.write(rig.Data{"star": "12", "fork": "22"})
		c.write(rig.Data{"star": "14", "fork": "14"})
		a.sync(b)
		a.sync(c)
		require.Equal(t, rig.Data{"star": "10", "fork": none}, a.ancestors())
		a.sync(b, reconcile.WithThreeWayMerge(addUp))
		require.Equal(t, rig.Data{"star": "17", "fork": "27"}, b.data())
	})
}

func TestTwoSettlementsThatDifferHaveNoAncestor(t *testing.T) {
	twoSites(t, func(t *testing.T, a, b *site) {
		a.write(rig.Data{"k": "0"})
		a.sync(b)
		a.write(rig.Data{"k": "a"})
		b.write(rig.Data{"k": "b"})
		a.sync(b)
		a.resolve("k", "a")
		b.resolve("k", "b")
		a.sync(b)
		require.Equal(t, rig.Data{"k": none}, a.ancestors())
	})
}

func TestTheAncestorOfACopyIsWhatItWasCopiedWith(t *testing.T) {
	for _, kind := range []catalog.Kind{catalog.Branch, catalog.Copy, files} {
		for _, compacted := range []bool{false, true} {
			twoSites(t, func(t *testing.T, other, a *site) {
				a.write(rig.Data{"recorded": "1", "written since": "1"})
				a.sync(other)
				a.write(rig.Data{"written since": "2", "never recorded": "2"})
				b := a.clone(kind, kv.Now, 0)
				a.write(rig.Data{"recorded": "a", "written since": "a", "never recorded": "a"})
				b.write(rig.Data{"recorded": "b", "written since": "b", "never recorded": "b"})
				want := rig.Data{"recorded": "1", "written since": "2", "never recorded": "2"}
				if compacted {
					a.compact()
					want = rig.Data{"recorded": none, "written since": none, "never recorded": none}
				}
				a.sync(b)
				require.Equal(t, want, a.ancestors(), kind)
			})
		}
	}
}

func TestASiteThatIsPutBackDoesNotGuessAnAncestor(t *testing.T) {
	twoSites(t, func(t *testing.T, a, b *site) {
		a.write(rig.Data{"k": "1"})
		a.sync(b)
		a.write(rig.Data{"k": "2, which no sync sees"})
		putBack := a.backUp()
		a.write(rig.Data{"k": "lost"})
		a.sync(b)
		putBack()
		a.write(rig.Data{"k": "new"})
		a.sync(b)
		require.Equal(t, rig.Data{"k": none}, a.ancestors())

		a.resolve("k", "settled")
		a.sync(b)
		a.write(rig.Data{"k": "a"})
		b.write(rig.Data{"k": "b"})
		a.sync(b)
		require.Equal(t, rig.Data{"k": "settled"}, a.ancestors())
	})
}

func TestRecordsOfFormat1GetAncestors(t *testing.T) {
	twoSites(t, func(t *testing.T, a, b *site) {
		a.write(rig.Data{"calm": "10", "disputed": "10"})
		a.sync(b)
		a.write(rig.Data{"disputed": "a"})
		b.write(rig.Data{"disputed": "b"})
		a.sync(b)
		for _, at := range []*site{a, b} {
			at.toFormat1("calm")
			at.toFormat1("disputed")
		}
		require.Equal(t, rig.Data{"disputed": none}, a.ancestors())
		a.resolve("disputed", "20")
		a.sync(b, reconcile.WithPrefix([]byte("disputed")))

		a.write(rig.Data{"calm": "11", "disputed": "21"})
		b.write(rig.Data{"calm": "12", "disputed": "22"})
		b.sync(a, reconcile.WithThreeWayMerge(addUp))
		require.Equal(t, rig.Data{"calm": "13", "disputed": "23"}, a.data())
	})
}

func TestARecordStopsGrowingAndADeleteDropsItsValues(t *testing.T) {
	twoSites(t, func(t *testing.T, a, b *site) {
		var sizes []int
		for i := range 40 {
			a.write(rig.Data{"k": fmt.Sprint("secret a", 10+i)})
			b.write(rig.Data{"k": fmt.Sprint("secret b", 10+i)})
			a.sync(b, reconcile.WithMerge(func(c reconcile.Conflict) (reconcile.Version, error) { return c.Versions[1], nil }))
			sizes = append(sizes, len(a.record("k")))
		}
		require.Equal(t, sizes[10], sizes[39])
		require.Less(t, sizes[39], 1000)
		a.write(rig.Data{"k": gone})
		a.sync(b)
		require.NotContains(t, string(a.record("k"))+string(b.record("k")), "secret")
	})
}

func TestAThreeWayMergeMayLeaveFailOrDelete(t *testing.T) {
	twoSites(t, func(t *testing.T, a, b *site) {
		a.write(rig.Data{"left": "a", "left equal": "1", "deleted": "a"})
		b.write(rig.Data{"left": "b", "left equal": "1", "deleted": "b"})
		failure := errors.New("no way")
		_, err := reconcile.Sync(a.Ctx, a.db, b.db, reconcile.WithThreeWayMerge(func(reconcile.Conflict) (reconcile.Version, error) { return reconcile.Version{}, failure }))
		require.ErrorIs(t, err, failure)
		require.Equal(t, rig.Data{"left": "b", "left equal": "1", "deleted": "b"}, b.data())

		report := a.sync(b, reconcile.WithThreeWayMerge(func(c reconcile.Conflict) (reconcile.Version, error) {
			if string(c.Key) == "deleted" {
				return reconcile.Version{Deleted: true}, nil
			}
			return reconcile.Version{}, reconcile.ErrLeave
		}))
		require.Equal(t, reconcile.Report{ToA: 3, ToB: 3, Conflicts: 1}, report)
		require.Equal(t, rig.Data{"left": b.conflicts()["left"][0], "left equal": "1"}, a.data())
		require.Equal(t, a.data(), b.data())
	})
}
