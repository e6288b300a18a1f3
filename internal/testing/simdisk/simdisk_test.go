package simdisk_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket/disk"
	"github.com/picketdb/picket/internal/testing/simdisk"
)

func create(t *testing.T, tree disk.Tree, name, content string) disk.File {
	file, err := tree.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o600)
	require.NoError(t, err)
	_, err = file.WriteAt([]byte(content), 0)
	require.NoError(t, err)
	return file
}

func open(t *testing.T, tree disk.Tree, name string) disk.File {
	file, err := tree.OpenFile(name, os.O_RDONLY, 0)
	require.NoError(t, err)
	return file
}

// contents returns what a new process finds in the top folder.
func contents(t *testing.T, d *simdisk.Disk) map[string]string {
	p := d.Start(nil)
	entries, err := p.ReadDir("/")
	require.NoError(t, err)
	found := map[string]string{}
	for _, entry := range entries {
		content, err := io.ReadAll(open(t, p, entry.Name()))
		require.NoError(t, err)
		found[entry.Name()] = string(content)
	}
	return found
}

func TestContentAndNamesAreSyncedApart(t *testing.T) {
	d := simdisk.New()
	p := d.Start(nil)
	require.NoError(t, create(t, p, "/both", "x").Sync())
	create(t, p, "/name", "x")
	require.NoError(t, open(t, p, "/").Sync())
	require.NoError(t, create(t, p, "/content", "x").Sync())
	require.NoError(t, p.Remove("/both"))

	d.PowerCut(nil)
	require.Equal(t, map[string]string{"both": "x", "name": ""}, contents(t, d))
	_, err := p.Stat("/")
	require.ErrorIs(t, err, simdisk.ErrKilled)
}

func TestAPowerCutKeepsAnySectorsAndEntriesAndReplays(t *testing.T) {
	const sector = 512
	cut := func(seed uint64) map[string]string {
		d := simdisk.New()
		p := d.Start(nil)
		require.NoError(t, create(t, p, "/file", strings.Repeat("o", 2*sector)).Sync())
		require.NoError(t, open(t, p, "/").Sync())
		create(t, p, "/file", strings.Repeat("n", 2*sector))
		create(t, p, "/a", "")
		create(t, p, "/b", "")
		d.PowerCut(rand.New(rand.NewPCG(seed, 0)))
		return contents(t, d)
	}
	outcomes := map[string]bool{}
	for seed := range uint64(500) {
		found := cut(seed)
		require.Equal(t, found, cut(seed))
		file := found["file"]
		require.Equal(t, strings.Repeat(file[:1], sector)+strings.Repeat(file[sector:][:1], sector), file)
		outcomes[fmt.Sprint(found)] = true
	}
	require.Len(t, outcomes, 1<<4, "two sectors and two entries, each by itself")
}

func TestAKilledProcessLeavesItsWritesAndDropsItsLocks(t *testing.T) {
	d := simdisk.New()
	killed := d.Start(nil)
	other := d.Start(nil)
	tryLock := func(p *simdisk.Process) bool {
		_, ok, err := p.TryLock("/lock", 0o600)
		require.NoError(t, err)
		return ok
	}
	file := create(t, killed, "/file", "unsynced")
	require.True(t, tryLock(killed))
	require.False(t, tryLock(killed))
	require.False(t, tryLock(other))

	killed.Kill()
	require.ErrorIs(t, file.Sync(), simdisk.ErrKilled)
	require.True(t, tryLock(other))
	require.Equal(t, "unsynced", contents(t, d)["file"])
}

func TestAFailedSyncDropsWritesAndTellsOnlyTheHandlesThatWereOpen(t *testing.T) {
	d := simdisk.New()
	p := d.Start(nil)
	writer := create(t, p, "/file", "old")
	require.NoError(t, errors.Join(writer.Sync(), open(t, p, "/").Sync()))
	create(t, p, "/file", "new")
	create(t, p, "/dropped", "")

	broken := d.Start(func(simdisk.Op) error { return syscall.EIO })
	require.ErrorIs(t, open(t, broken, "/file").Sync(), syscall.EIO)
	require.ErrorIs(t, open(t, broken, "/").Sync(), syscall.EIO)
	require.ErrorIs(t, writer.Sync(), syscall.EIO)
	require.NoError(t, errors.Join(writer.Sync(), open(t, p, "/file").Sync(), open(t, p, "/").Sync()))
	require.Equal(t, map[string]string{"file": "new", "dropped": ""}, contents(t, d))

	d.PowerCut(nil)
	require.Equal(t, map[string]string{"file": "old"}, contents(t, d))
}

func TestAProcessThatIsKilledInTheHookChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := simdisk.New()
		slow := d.Start(func(simdisk.Op) error {
			time.Sleep(time.Second)
			return nil
		})
		file := create(t, slow, "/file", "first")
		info, err := file.Stat()
		require.NoError(t, err)
		require.Equal(t, time.Now(), info.ModTime())

		time.AfterFunc(time.Millisecond, slow.Kill)
		_, err = file.WriteAt([]byte("later"), 0)
		require.ErrorIs(t, err, simdisk.ErrKilled)
		require.Equal(t, "first", contents(t, d)["file"])
	})
}

// Random calls give the same results here as on the operating system's file system.
func TestItAgreesWithTheRealFileSystem(t *testing.T) {
	actual, err := disk.OS().OpenRoot(t.TempDir())
	require.NoError(t, err)
	defer func() { require.NoError(t, actual.Close()) }()
	simulated, err := simdisk.New().Start(nil).OpenRoot("/")
	require.NoError(t, err)
	for seed := range uint64(3000) {
		require.Equal(t, randomCall(actual, seed), randomCall(simulated, seed), "call %d", seed)
	}
}

func randomCall(root disk.Root, seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 0))
	file := func() string { return []string{"a", "b", "d/a", "d/e/a"}[random.IntN(4)] }
	folder := func() string { return []string{"d", "d/e"}[random.IntN(2)] }
	var (
		seen []string
		err  error
	)
	switch random.IntN(8) {
	case 0:
		err = root.Mkdir(folder(), 0o700)
	case 1:
		err = root.Remove(folder())
	case 2:
		err = root.Remove(file())
	case 3:
		err = root.Link(file(), file())
	case 4:
		err = root.Rename(file(), file())
	case 5:
		var entries []fs.DirEntry
		entries, err = root.ReadDir(folder())
		for _, entry := range entries {
			seen = append(seen, fs.FormatDirEntry(entry))
		}
	default:
		seen, err = writeAndRead(root, file(), random)
	}
	return fmt.Sprint(seen, err == nil, errors.Is(err, fs.ErrExist), errors.Is(err, fs.ErrNotExist))
}

func writeAndRead(root disk.Root, name string, random *rand.Rand) ([]string, error) {
	flag := []int{0, os.O_CREATE, os.O_CREATE | os.O_EXCL, os.O_APPEND}[random.IntN(4)]
	file, err := root.OpenFile(name, os.O_RDWR|flag, 0o600)
	if err != nil {
		return nil, err
	}
	_, seekErr := file.Seek(random.Int64N(20), io.SeekStart)
	_, writeErr := file.Write(bytes.Repeat([]byte{byte(random.Int())}, random.IntN(5)))
	buffer := make([]byte, 16)
	n, readErr := file.ReadAt(buffer, random.Int64N(20))
	size, err := file.Seek(0, io.SeekEnd)
	return []string{fmt.Sprintf("%x %v %d", buffer[:n], readErr, size)}, errors.Join(seekErr, writeErr, err, file.Close())
}
