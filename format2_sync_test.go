package picket_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/reconcile"
)

// syncFixture has two sites, with two keys in conflict, and a count that both have changed since they last synced.
const syncFixture = "testdata/format2-sync"

// A record holds a copy of the first, and says where the second is in the history.
var fixtureAncestors = rig.Data{"small": "agreed", "large": noise(1, 513)}

func makeSyncFixture(w *rig.World) {
	t, other := w.T, w.Another()
	shop, van := w.Process("shop").DB(), other.Process("van").DB()
	sync := func() {
		_, err := reconcile.Sync(w.Ctx, shop, van)
		require.NoError(t, err)
	}
	put(t, shop, fixtureAncestors)
	put(t, shop, rig.Data{"count": "10"})
	sync()
	put(t, shop, rig.Data{"small": "shop", "large": "shop"})
	put(t, van, rig.Data{"small": "van", "large": "van"})
	sync()
	put(t, shop, rig.Data{"count": "11"})
	put(t, van, rig.Data{"count": "12"})
	require.NoError(t, errors.Join(shop.Close(), van.Close(), os.RemoveAll(syncFixture)))
	require.NoError(t, os.CopyFS(filepath.Join(syncFixture, "shop"), w.Save()))
	require.NoError(t, os.CopyFS(filepath.Join(syncFixture, "van"), other.Save()))
}

func addChanges(c reconcile.Conflict) (reconcile.Version, error) {
	if c.Ancestor == nil {
		return reconcile.Version{}, errors.New("there is no ancestor")
	}
	base, baseErr := strconv.Atoi(string(c.Ancestor.Value))
	a, aErr := strconv.Atoi(string(c.Versions[0].Value))
	b, bErr := strconv.Atoi(string(c.Versions[1].Value))
	return reconcile.Version{Value: []byte(strconv.Itoa(a + b - base))}, errors.Join(baseErr, aErr, bErr)
}

func TestTheSyncRecordsOfFormat2KeepTheirAncestors(t *testing.T) {
	if *remake2 {
		rig.Run(t, nil, makeSyncFixture)
	}
	rig.Run(t, nil, func(w *rig.World) {
		time.Sleep(time.Minute) // its timestamps are from the first seconds of virtual time
		other := w.Another()
		w.Load(os.DirFS(filepath.Join(syncFixture, "shop")))
		other.Load(os.DirFS(filepath.Join(syncFixture, "van")))
		shop, van := w.Process("shop").DB(), other.Process("van").DB()

		ancestors := rig.Data{}
		for c, err := range reconcile.Conflicts(w.Ctx, shop, picket.Range{}) {
			require.NoError(w.T, err)
			require.NotNil(w.T, c.Ancestor, string(c.Key))
			ancestors[string(c.Key)] = string(c.Ancestor.Value)
		}
		require.Equal(w.T, fixtureAncestors, ancestors)

		_, err := reconcile.Sync(w.Ctx, shop, van, reconcile.WithPrefix([]byte("count")), reconcile.WithThreeWayMerge(addChanges))
		require.NoError(w.T, err)
		require.Equal(w.T, "13", read(w.T, van)["count"])
	})
}
