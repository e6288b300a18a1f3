package picket_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/embedded"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/tools/clone"
	"github.com/picketdb/picket/internal/tools/inspect"
)

const fixturePack = "cell/1/log/0000000001/000000000.pack"

func numberedKeys(n int) rig.Data {
	data := rig.Data{}
	for i := range n {
		data[fmt.Sprint("k", i)] = fmt.Sprint(i)
	}
	return data
}

// uploaded runs a scenario on a bucket that has a directory's files as its objects.
func uploaded(t *testing.T, dir fs.FS, scenario func(t *testing.T, w *rig.World)) {
	rig.Run(t, nil, func(w *rig.World) {
		w.Load(dir)
		scenario(w.T, w)
	})
}

// later puts a process's clock after the revisions of a store that was written in real time.
var later = rig.ClockOff(25 * 365 * 24 * time.Hour)

func packsIn(w *rig.World) []string {
	return slices.DeleteFunc(w.Keys(""), func(key string) bool { return !strings.HasSuffix(key, ".pack") })
}

func TestAnUploadedDirectoryOpensWhole(t *testing.T) {
	uploaded(t, os.DirFS(packsFixture), func(t *testing.T, w *rig.World) {
		for _, stray := range []string{"pins/.DS_Store", "coordinators/.unsynced", "cell/1/log/0000000001_$folder$"} {
			require.NoError(t, w.Client.Put(w.Ctx, stray, nil))
		}
		want, before := numberedKeys(40), w.Save()
		reader := w.Process("early", picket.ReadOnly(), later).DB()
		require.Equal(t, want, read(t, reader))
		w.Check()
		require.Equal(t, before, w.Save(), "readers write nothing")

		w.Process("writer", later).Node().Put(rig.Data{"new": "v"})
		want["new"] = "v"
		require.Empty(t, packsIn(w), "each slot is now an object, as every version expects of a bucket")
		require.Equal(t, want, read(t, reader))
		require.Equal(t, want, read(t, w.Process("late", picket.ReadOnly(), later).DB()))
		w.Check()
	})
}

func TestACopyOfAnUploadedDirectoryIsWhole(t *testing.T) {
	for _, kind := range []catalog.Kind{catalog.Copy, catalog.Branch, catalog.Move} {
		uploaded(t, os.DirFS(packsFixture), func(t *testing.T, w *rig.World) {
			dest := w.Another()
			_, err := clone.Run(w.Ctx, w.Process("copier", later).Config, clone.Job{Kind: kind, To: dest.Store(), At: kv.Now, Progress: func(int64) {}})
			require.NoError(t, err)
			require.Equal(t, numberedKeys(40), read(t, dest.Process("reader", picket.ReadOnly(), later).DB()), kind)
		})
	}
}

func TestAnUploadedDirectoryWithARecapOpensWhole(t *testing.T) {
	dir, want := t.TempDir(), numberedKeys(60)
	db, err := picket.Open(t.Context(), dir, picket.WithCacheDir(t.TempDir()))
	require.NoError(t, err)
	for key, value := range want {
		put(t, db, rig.Data{key: value})
	}
	require.NoError(t, db.Close())

	uploaded(t, os.DirFS(dir), func(t *testing.T, w *rig.World) {
		require.NotEmpty(t, packsIn(w))
		p := w.Process("writer", later)
		put(t, p.DB(), rig.Data{"new": "v"})
		p.Crash()
		want["new"] = "v"
		require.Equal(t, want, read(t, w.Process("reader", picket.ReadOnly(), later).DB()))
		require.Equal(t, want, read(t, w.Process("successor", later).DB()))
		w.Check()
	})
}

// Its log starts in the middle of a pack, where a listing from the first slot passes the pack by.
func TestAnUploadedDirectoryWithACheckpointOpensWhole(t *testing.T) {
	dir, want := t.TempDir(), numberedKeys(60)
	config := node.NewConfig(dir)
	config.CacheDir = t.TempDir()
	n, err := embedded.Open(t.Context(), config)
	require.NoError(t, err)
	for i, key := range slices.Sorted(maps.Keys(want)) {
		_, err := n.Commit(t.Context(), rig.Node{Node: n}.Request("", rig.Data{key: want[key]}))
		require.NoError(t, err)
		if i == 44 {
			writer, err := n.Writer(t.Context(), n.Cells()[0])
			require.NoError(t, err)
			require.NoError(t, writer.Checkpoint(t.Context()))
		}
	}
	killed := t.TempDir()
	require.NoError(t, os.CopyFS(killed, os.DirFS(dir)))
	require.NoError(t, n.Close())

	for _, store := range []string{killed, dir} {
		uploaded(t, os.DirFS(store), func(t *testing.T, w *rig.World) {
			if store == killed {
				require.NotEmpty(t, packsIn(w)) // the close has made another checkpoint
			}
			require.Equal(t, want, read(t, w.Process("reader", picket.ReadOnly(), later).DB()))
			require.Equal(t, want, read(t, w.Process("writer", later).DB()))
			w.Check()
		})
	}
}

func TestAWriterThatDiesWhileItUnpacksLosesNothing(t *testing.T) {
	for _, fatal := range []fault.Request{
		{Kind: bucket.KindPut, Key: "cell/1/log/0000000001/000000000035"},
		{Kind: bucket.KindDelete, Key: fixturePack},
		{Kind: bucket.KindPut, Key: "cell/1/log/0000000001/000000000041"},
	} {
		uploaded(t, os.DirFS(packsFixture), func(t *testing.T, w *rig.World) {
			p := w.Process("dies", later)
			p.SetPlan(func(r fault.Request) fault.Fault {
				if r == fatal {
					p.Crash()
					return fault.Fault{Fate: fault.NeverSend}
				}
				return fault.Fault{}
			})
			_, err := p.TryNode()
			require.ErrorIs(t, err, fault.ErrInjected)
			require.Equal(t, numberedKeys(40), read(t, w.Process("reader", picket.ReadOnly(), later).DB()))
			require.Equal(t, numberedKeys(40), read(t, w.Process("successor", later).DB()))
			require.Empty(t, packsIn(w))
		})
	}
}

func TestTrapAPackIsUnpackedBetweenAReadersListingAndItsRead(t *testing.T) {
	uploaded(t, os.DirFS(packsFixture), func(t *testing.T, w *rig.World) {
		p := w.Process("reader", picket.ReadOnly(), later)
		stall := p.Hold(rig.Is(bucket.KindGet, fixturePack))
		seen := rig.Go(func() rig.Data { return read(t, p.DB()) })
		<-stall.Reached
		w.Process("writer", later).Node()
		stall.Resume()
		require.Equal(t, numberedKeys(40), <-seen)
	})
}

// A writer that did not read packs in a bucket has sealed the log at the first packed slot.
func TestAnUploadedLogThatWasSealedShortIsRefused(t *testing.T) {
	uploaded(t, os.DirFS(packsFixture), func(t *testing.T, w *rig.World) {
		key := wal.New(w.Client, "cell/1/").Key(wal.Position{Epoch: 1, Slot: 32})
		w.Load(fstest.MapFS{key: {Data: codec.Frame(key, []byte("S"))}})
		const advice = "picket copy"
		_, err := w.Process("writer", later).TryDB()
		require.ErrorContains(t, err, advice)
		reader, err := w.Process("reader", picket.ReadOnly(), later).TryDB()
		if err == nil {
			_, err = rig.Read(w.Ctx, reader)
		}
		require.ErrorContains(t, err, advice)
		report, err := inspect.Check(w.Ctx, w.Process("checker").Config, func(int64) {})
		require.NoError(t, err)
		require.Len(t, report.Damage, 1)
		require.ErrorContains(t, report.Damage[0], advice)

		require.NoError(t, w.Client.Delete(w.Ctx, fixturePack))
		require.Len(t, read(t, w.Process("resigned", later).DB()), 31)
	})
}

func TestAnUploadedSlotThatLostToASealStaysOut(t *testing.T) {
	uploaded(t, os.DirFS(packsFixture), func(t *testing.T, w *rig.World) {
		key := wal.New(w.Client, "cell/1/").Key(wal.Position{Epoch: 1, Slot: 40})
		w.Load(fstest.MapFS{key: {Data: codec.Frame(key, []byte("S"))}})
		require.Len(t, read(t, w.Process("writer", later).DB()), 39)
		require.Equal(t, []string{fixturePack}, packsIn(w))
		w.Check()
	})
}

func TestAnUploadedPackThatIsNoPackIsRefused(t *testing.T) {
	uploaded(t, os.DirFS(packsFixture), func(t *testing.T, w *rig.World) {
		w.Load(fstest.MapFS{fixturePack: {Data: []byte("a pointer that some tool has left in its place")}})
		_, err := w.Process("writer", later).TryDB()
		require.ErrorIs(t, err, codec.ErrDamaged)
		require.ErrorContains(t, err, fixturePack)
	})
}
