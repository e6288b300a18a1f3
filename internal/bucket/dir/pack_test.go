package dir

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/disk"
	"github.com/picketdb/picket/internal/bucket/pack"
)

func numbered(n int) string { return fmt.Sprintf("log/%012d", n) }

// handles stand for processes, since they share nothing but the files.
func handles(t *testing.T, n int) (all []*Driver) {
	for dir := t.TempDir(); len(all) < n; {
		d, err := Open(disk.OS(), dir, false)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, d.Close()) })
		all = append(all, d)
	}
	return all
}

func sizes(t *testing.T, b bucket.Bucket, after string) (listed []string) {
	for entry, err := range bucket.NewClient(b).List(t.Context(), "log/", after) {
		require.NoError(t, err)
		listed = append(listed, fmt.Sprint(entry.Key, " ", entry.Size))
	}
	return listed
}

func packFiles(t *testing.T, d *Driver) []string {
	found, err := filepath.Glob(filepath.Join(d.path, "log", "*"+pack.Suffix))
	require.NoError(t, err)
	return found
}

func TestPacksAgreeWithMemory(t *testing.T) {
	ctx, dirs, model, random := t.Context(), handles(t, 2), new(bucket.Memory), rand.New(rand.NewPCG(1, 0))
	for i := range 1500 {
		d, key := dirs[i%2], numbered([]int{28, 995, 2000}[random.IntN(3)]+random.IntN(10))
		old, absent := model.Get(ctx, key)
		if n := random.IntN(10); n < 6 {
			body := bytes.Repeat([]byte{byte(i)}, []int{0, 1, 300, 40_000, pack.MaxBody, pack.MaxBody + 1}[random.IntN(6)])
			cond := []bucket.Condition{bucket.Passing, bucket.Passing, bucket.Passing, bucket.If(bucket.Absent), {}, bucket.If(bucket.VersionOf(old.Body))}[n]
			if absent == nil && n == 5 {
				_, err := model.Put(ctx, key, body, bucket.If(old.Version))
				require.NoError(t, err)
			} else if _, refusal := model.Put(ctx, key, body, cond); refusal != nil {
				_, err := d.Put(ctx, key, body, cond)
				require.ErrorIs(t, err, bucket.ErrCondition)
				continue
			}
			_, err := d.Put(ctx, key, body, cond)
			require.NoError(t, err)
		} else if n < 9 {
			require.NoError(t, errors.Join(model.Delete(ctx, key), d.Delete(ctx, key)))
		} else {
			require.Equal(t, sizes(t, model, key), sizes(t, d, key))
		}
		want, absent := model.Get(ctx, key)
		got, err := dirs[1-i%2].Get(ctx, key)
		require.ErrorIs(t, err, absent)
		require.True(t, bytes.Equal(want.Body, got.Body))
		part, err := d.GetRange(ctx, key, 1, 5)
		require.ErrorIs(t, err, absent)
		require.True(t, bytes.Equal(want.Body[min(1, len(want.Body)):min(6, len(want.Body))], part))
	}
	require.NotEmpty(t, packFiles(t, dirs[0]))
	require.NoError(t, bucket.NewClient(dirs[0]).DeleteIf(ctx, "", func(bucket.Entry) bool { return true }))
	require.Empty(t, packFiles(t, dirs[0]))
}

func TestOfPackedObjectsAndFilesThatRaceOneWins(t *testing.T) {
	var (
		dirs    = handles(t, 4)
		winners [200]atomic.Int32
		seen    [len(winners)][]byte
		group   errgroup.Group
	)
	group.Go(func() error {
		for i := 0; i < len(seen); {
			if object, err := dirs[0].Get(t.Context(), numbered(900+i)); err == nil {
				seen[i], i = object.Body, i+1
			} else if !errors.Is(err, bucket.ErrNotFound) {
				return err
			}
		}
		return nil
	})
	for racer, d := range dirs {
		group.Go(func() error {
			for i := range winners {
				_, err := d.Put(t.Context(), numbered(900+i), []byte{byte(racer)}, []bucket.Condition{bucket.Passing, bucket.If(bucket.Absent)}[(racer+i/10)%2])
				if err == nil {
					winners[i].Add(1 << (8 * racer))
				} else if !errors.Is(err, bucket.ErrCondition) {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	for i := range winners {
		object, err := dirs[0].Get(t.Context(), numbered(900+i))
		require.NoError(t, err)
		require.EqualValues(t, 1<<(8*object.Body[0]), winners[i].Load())
		require.Equal(t, object.Body, seen[i])
	}
}

func TestAPackerThatIsPausedWithTheLockKeepsNoSealOut(t *testing.T) {
	ctx, dirs := t.Context(), handles(t, 2)
	require.NoError(t, errors.Join(bucket.NewClient(dirs[0]).Append(ctx, numbered(99), nil), bucket.NewClient(dirs[0]).Append(ctx, numbered(100), nil)))
	require.NoError(t, dirs[0].locks.with(ctx, "log", func(folder disk.Root) error {
		p, err := loadPack(folder, filepath.Base(packFiles(t, dirs[0])[0]), os.O_RDWR)
		require.NoError(t, err)
		_, err = dirs[1].Put(ctx, numbered(101), []byte("seal"), bucket.If(bucket.Absent))
		require.NoError(t, errors.Join(err, dirs[1].Delete(ctx, numbered(99))))

		require.NoError(t, p.Write(101, []byte("late slot")))
		require.ErrorIs(t, uncontested(dirs[0].root, numbered(101)), errContested)
		return p.file.Close()
	}))
	require.Equal(t, []string{numbered(100) + " 0", numbered(101) + " 4"}, sizes(t, dirs[0], ""))
}

// The sealer has left its claim, and found the pack empty.
func TestASealerThatIsPausedLosesToASlotThatAnyoneHasBeenToldOf(t *testing.T) {
	for _, packerDies := range []bool{false, true} {
		ctx, dirs, key := t.Context(), handles(t, 2), numbered(101)
		require.NoError(t, bucket.NewClient(dirs[0]).Append(ctx, numbered(100), nil))
		require.NoError(t, dirs[1].claim(key))
		if packerDies {
			p, err := loadPack(disk.OS(), packFiles(t, dirs[0])[0], os.O_RDWR)
			require.NoError(t, err)
			require.NoError(t, errors.Join(p.Write(101, []byte("slot")), p.file.Close()))
			object, err := dirs[0].Get(ctx, key)
			require.NoError(t, err)
			require.Equal(t, "slot", string(object.Body))
		} else {
			_, err := dirs[0].Put(ctx, key, []byte("slot"), bucket.Passing)
			require.NoError(t, err)
		}
		require.ErrorIs(t, dirs[1].withDraft([]byte("seal"), func(draft string) error { return dirs[1].link(draft, key) }), bucket.ErrCondition)
	}
}

// Any of the blocks that a put has written may be missing after a power cut, and so may the file's new size.
func TestAPackedObjectThatACrashHasTornNeverWas(t *testing.T) {
	const block = 4096
	ctx, d, kept, torn := t.Context(), handles(t, 1)[0], []byte("kept"), bytes.Repeat([]byte("torn"), 20_000)
	require.NoError(t, bucket.NewClient(d).Append(ctx, numbered(100), kept))
	name := packFiles(t, d)[0]
	before, err := os.ReadFile(name)
	require.NoError(t, errors.Join(err, bucket.NewClient(d).Append(ctx, numbered(101), torn)))
	after, err := os.ReadFile(name)
	require.NoError(t, err)

	images := [][]byte{after[:len(before)]}
	for lost := 0; lost < pack.HeadSize+len(torn); lost += block {
		image := bytes.Clone(after)
		clear(image[lost : lost+block])
		copy(image[lost:lost+block], before[min(lost, len(before)):])
		if !bytes.Equal(image, after) {
			images = append(images, image)
		}
	}
	require.Greater(t, len(images), 20)
	for _, image := range images {
		require.NoError(t, os.WriteFile(name, image, 0o600))
		require.Equal(t, []string{numbered(100) + " 4"}, sizes(t, d, ""))
		_, err := d.Get(ctx, numbered(101))
		require.ErrorIs(t, err, bucket.ErrNotFound)
		require.NoError(t, bucket.NewClient(d).Append(ctx, numbered(102), kept))
		require.NoError(t, d.Delete(ctx, numbered(102)))
		object, err := d.Get(ctx, numbered(100))
		require.NoError(t, err)
		require.Equal(t, kept, object.Body)
		require.NoError(t, d.Delete(ctx, numbered(100)))
		require.Empty(t, packFiles(t, d))
	}
}

// The listing has read the folder, and has yet to read the pack, when a seal comes and a late slot after it.
func TestAListingHasNoSizeOfASlotThatLostAfterItReadTheFolder(t *testing.T) {
	d, key := handles(t, 1)[0], numbered(101)
	require.NoError(t, bucket.NewClient(d).Append(t.Context(), numbered(100), nil))
	sealer, _, err := d.StageContest(key, []byte("late slot"), []byte("seal"))
	require.NoError(t, err)
	require.NoError(t, sealer())
	entries, err := d.listPacked("log/000000000"+pack.Suffix, numbered(100))
	require.NoError(t, err)
	require.Len(t, entries, 1)
	require.Zero(t, entries[0].Size)
}
