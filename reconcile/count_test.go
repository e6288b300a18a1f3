package reconcile_test

import (
	"context"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strconv"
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

// A tally is sites that raise two counts together. "ones" rises by 1, so sites often agree on it by chance. "bits" rises
// by a new power of two each time, so a value says which writes went into it, and the true ancestor is what two have in common.
type tally struct {
	t      *testing.T
	random *rand.Rand
	sites  []*site
	writes int
	// merges counts the calls of merge, and untold those that had no ancestor, by key.
	merges int
	untold map[string]int
}

func newTally(w *rig.World, seed uint64, sites int) *tally {
	c := &tally{t: w.T, random: rand.New(rand.NewPCG(seed, 1)), untold: map[string]int{}}
	c.sites = []*site{newSite(w, 0)}
	c.sites[0].write(rig.Data{"ones": "0", "bits": "0"})
	for i := 1; i < sites; i++ {
		c.sites = append(c.sites, newSite(w, time.Duration(i%3-1)*5*time.Hour, picket.SplitAt([]byte("m"))))
		c.sites[0].sync(c.sites[i])
	}
	return c
}

func (c *tally) number(text string) *big.Int {
	n, ok := new(big.Int).SetString(text, 16)
	require.True(c.t, ok, text)
	return n
}

func (c *tally) raise(at *site) {
	data := at.data()
	ones, bits := c.number(data["ones"]), c.number(data["bits"])
	at.write(rig.Data{"ones": ones.Add(ones, big.NewInt(1)).Text(16), "bits": bits.SetBit(bits, c.writes, 1).Text(16)})
	c.writes++
}

func (c *tally) merge(conflict reconcile.Conflict) (reconcile.Version, error) {
	c.merges++
	ours, theirs := c.number(string(conflict.Versions[0].Value)), c.number(string(conflict.Versions[1].Value))
	ancestor := new(big.Int).And(ours, theirs)
	switch {
	case conflict.Ancestor == nil:
		c.untold[string(conflict.Key)]++
	case string(conflict.Key) == "bits":
		require.Equal(c.t, ancestor.Text(16), string(conflict.Ancestor.Value), "the ancestor of %x and %x", ours, theirs)
	default:
		ancestor = c.number(string(conflict.Ancestor.Value))
	}
	return reconcile.Version{Value: []byte(ours.Add(ours, theirs).Sub(ours, ancestor).Text(16))}, nil
}

func (c *tally) sync(a, b *site) reconcile.Report {
	return a.sync(b, reconcile.WithThreeWayMerge(c.merge))
}

func (c *tally) pair() (a, b *site) {
	order := c.random.Perm(len(c.sites))
	return c.sites[order[0]], c.sites[order[1]]
}

func (c *tally) checkTotals() {
	for range 2 {
		for _, other := range c.sites[1:] {
			require.Zero(c.t, c.sync(c.sites[0], other).Conflicts)
		}
	}
	all := new(big.Int).Lsh(big.NewInt(1), uint(c.writes))
	all.Sub(all, big.NewInt(1))
	for _, at := range c.sites {
		data := at.data()
		require.Equal(c.t, all.Text(16), data["bits"])
		if c.untold["ones"] == 0 {
			require.Equal(c.t, fmt.Sprintf("%x", c.writes), data["ones"])
		}
	}
}

func eachSeed(t *testing.T, test func(w *rig.World, seed uint64)) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { rig.Run(t, nil, func(w *rig.World) { test(w, seed) }) })
	}
}

func TestCountsAreExactInAnyOrderOfSyncs(t *testing.T) {
	eachSeed(t, func(w *rig.World, seed uint64) {
		c := newTally(w, seed, 2+int(seed%3))
		for range 120 {
			switch n := c.random.IntN(100); {
			case n < 55:
				c.raise(c.sites[c.random.IntN(len(c.sites))])
			case n < 98:
				c.sync(c.pair())
			default:
				c.sites[0].compact()
			}
		}
		c.checkTotals()
		require.NotZero(w.T, c.merges)
		if len(c.sites) < 4 {
			require.Empty(w.T, c.untold)
		} else {
			// Merges cross among four sites, and what their ancestor is rebuilt from may no longer be kept.
			require.Less(w.T, c.untold["ones"]+c.untold["bits"], c.merges/10)
		}
	})
}

// Syncs with no merge leave conflicts standing, which are then written over, copied and settled.
func TestAnAncestorIsNeverWrong(t *testing.T) {
	eachSeed(t, func(w *rig.World, seed uint64) {
		c := newTally(w, seed, 2+int(seed%3))
		for range 100 {
			a, b := c.pair()
			switch n := c.random.IntN(100); {
			case n < 50:
				c.raise(a)
			case n < 65:
				c.sync(a, b)
			case n < 75:
				a.killedSync(b, 1+c.random.Int32N(6), reconcile.WithThreeWayMerge(c.merge))
			case n < 85:
				a.sync(b, reconcile.WithPrefix([]byte("bits")))
			case n < 92:
				a.sync(b, reconcile.WithPrefix([]byte("bits")), reconcile.WithMerge(c.mergeAll))
			case n < 95:
				a.compact()
			case len(c.sites) < 6:
				kind := []catalog.Kind{catalog.Branch, catalog.Copy, files}[c.random.IntN(3)]
				c.sites = append(c.sites, a.clone(kind, kv.Now, time.Hour))
			}
		}
		c.checkTotals()
		require.Greater(w.T, c.merges, c.untold["ones"]+c.untold["bits"])
	})
}

func (c *tally) mergeAll(conflict reconcile.Conflict) (reconcile.Version, error) {
	all := new(big.Int)
	for i, text := range texts(conflict) {
		if i > 0 && conflict.Ancestor != nil {
			require.Equal(c.t, new(big.Int).And(all, c.number(text)).Text(16), string(conflict.Ancestor.Value))
		}
		all.Or(all, c.number(text))
	}
	return reconcile.Version{Value: []byte(all.Text(16))}, nil
}

func TestARingOfSitesCountsExactlyAndComesToRest(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		c := newTally(w, 0, 4)
		round := func() (changes int) {
			for _, pair := range [][2]int{{0, 1}, {2, 3}, {0, 2}, {1, 3}} {
				report := c.sync(c.sites[pair[0]], c.sites[pair[1]])
				changes += report.ToA + report.ToB
			}
			return changes
		}
		for range 20 {
			for _, at := range c.sites {
				c.raise(at)
			}
			round()
		}
		round()
		require.Zero(w.T, round())
		c.checkTotals()
		require.Empty(w.T, c.untold)
	})
}

func TestASiteThatStaysAwayStillHasItsAncestor(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		c := newTally(w, 0, 4)
		for range 2 {
			for range 30 {
				for _, at := range c.sites {
					c.raise(at)
				}
				c.sync(c.sites[0], c.sites[1])
				c.sync(c.sites[2], c.sites[3])
			}
			c.sites[0].compact()
			c.sync(c.sites[1], c.sites[2])
		}
		c.checkTotals()
		require.Empty(w.T, c.untold)
	})
}

func TestCountsAreExactBesideWriters(t *testing.T) {
	twoSites(t, func(t *testing.T, a, b *site) {
		a.write(rig.Data{"count": "0"})
		a.sync(b)
		ctx, stop := context.WithTimeout(a.Ctx, 2*time.Second)
		defer stop()
		var group errgroup.Group
		var writes [2]int
		for i, at := range []*site{a, b} {
			at.process.SetPlan(fault.Random(uint64(i), 5*time.Millisecond, 0))
			group.Go(func() (err error) {
				for ; err == nil && ctx.Err() == nil; writes[i]++ {
					err = at.db.Update(at.Ctx, func(tx *picket.Tx) error { return add(tx, []byte("count"), 1) })
					time.Sleep(20 * time.Millisecond)
				}
				return err
			})
		}
		for ctx.Err() == nil {
			a.sync(b, reconcile.WithThreeWayMerge(addUp))
		}
		require.NoError(t, group.Wait())
		a.sync(b, reconcile.WithThreeWayMerge(addUp))
		require.Greater(t, writes[0], 20)
		require.Equal(t, rig.Data{"count": strconv.Itoa(writes[0] + writes[1])}, a.data())
		require.Equal(t, a.data(), b.data())
	})
}
