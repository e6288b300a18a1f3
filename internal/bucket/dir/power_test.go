package dir_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/dir"
	"github.com/picketdb/picket/internal/testing/simdisk"
)

// everyWayToPut has a write for each path through Put.
var everyWayToPut = []struct {
	key  string
	cond bucket.Condition
}{
	{"a/renamed", bucket.Condition{}},
	{"a/linked", bucket.If(bucket.Absent)},
	{"a/linked", bucket.If(bucket.VersionOf(bodyOf(1)))},
	{"log/000000000100", bucket.Passing}, // into a new pack
	{"log/000000000101", bucket.Passing}, // into one that is marked
	{"log/000000000102", bucket.If(bucket.Absent)},
}

// bodyOf spans several sectors.
func bodyOf(write int) []byte { return []byte(strings.Repeat(fmt.Sprint("write ", write), 300)) }

// putUntilKilled makes those writes in a process that is killed before its operation number killAt.
// It returns how many were acknowledged.
func putUntilKilled(t *testing.T, machine *simdisk.Disk, killAt int) int {
	var (
		process *simdisk.Process
		ops     int
	)
	process = machine.Start(func(simdisk.Op) error {
		ops++
		if ops == killAt {
			process.Kill()
		}
		return nil
	})
	d, err := dir.Open(process, store, true)
	if err != nil {
		require.ErrorIs(t, err, simdisk.ErrKilled)
		return 0
	}
	for i, write := range everyWayToPut {
		if _, err := d.Put(t.Context(), write.key, bodyOf(i), write.cond); err != nil {
			require.ErrorIs(t, err, simdisk.ErrKilled)
			return i
		}
	}
	return len(everyWayToPut)
}

// versionsAfter returns what the first n of those writes leave.
func versionsAfter(n int) map[string]bucket.Version {
	versions := map[string]bucket.Version{}
	for i, write := range everyWayToPut[:min(n, len(everyWayToPut))] {
		versions[write.key] = bucket.VersionOf(bodyOf(i))
	}
	return versions
}

// readVersions returns what a new process finds of those writes.
func readVersions(t *testing.T, machine *simdisk.Disk) map[string]bucket.Version {
	c := start(t, machine, nil)
	versions := map[string]bucket.Version{}
	for _, write := range everyWayToPut {
		object, err := c.Get(t.Context(), write.key)
		if !errors.Is(err, bucket.ErrNotFound) {
			require.NoError(t, err)
			versions[write.key] = object.Version
		}
	}
	return versions
}

// The power is cut before each operation in turn. The write that is under way may be there or not, but only whole.
func TestWhatIsAcknowledgedOutlastsAPowerCut(t *testing.T) {
	for killAt, acknowledged := 1, 0; acknowledged < len(everyWayToPut); killAt++ {
		for seed := range uint64(20) {
			machine := simdisk.New()
			acknowledged = putUntilKilled(t, machine, killAt)
			machine.PowerCut(rand.New(rand.NewPCG(seed, uint64(killAt))))
			allowed := []map[string]bucket.Version{versionsAfter(acknowledged), versionsAfter(acknowledged + 1)}
			require.Contains(t, allowed, readVersions(t, machine), "operation %d, seed %d", killAt, seed)
		}
	}
}

// The writer is killed before each operation in turn, and leaves what it has not synced in the page cache.
func TestWhatAReaderHasSeenOutlastsAPowerCut(t *testing.T) {
	for killAt, acknowledged := 1, 0; acknowledged < len(everyWayToPut); killAt++ {
		machine := simdisk.New()
		acknowledged = putUntilKilled(t, machine, killAt)
		seen := readVersions(t, machine)
		machine.PowerCut(nil)
		require.Equal(t, seen, readVersions(t, machine), "operation %d", killAt)
	}
}

// Virtual time stands still while a goroutine waits for a sync.Mutex, so this hangs if the driver holds one across an operation.
func TestTheDiskMaySleepInAnyOperation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		machine := simdisk.New()
		require.NoError(t, start(t, machine, nil).Put(t.Context(), "k", nil))
		_, err := machine.Start(nil).OpenFile(store+"/.drafts/left by a crash", os.O_CREATE, 0o600)
		require.NoError(t, err)
		time.Sleep(2 * time.Hour)

		var group errgroup.Group
		for process := range 2 {
			c := start(t, machine, func(simdisk.Op) error {
				time.Sleep(time.Millisecond)
				return nil
			})
			for i := range 4 {
				group.Go(func() error { return appendAndSwap(t.Context(), c, 100+4*process+i) })
			}
		}
		require.NoError(t, group.Wait())
		drafts, err := machine.Start(nil).ReadDir(store + "/.drafts")
		require.NoError(t, err)
		require.Empty(t, drafts)
	})
}

func appendAndSwap(ctx context.Context, c bucket.Client, n int) error {
	if err := c.Append(ctx, fmt.Sprintf("log/%012d", n), bodyOf(n)); err != nil {
		return err
	}
	key := fmt.Sprint("lease/", n)
	version, err := c.Swap(ctx, key, []byte("taken"), bucket.Absent)
	if err != nil {
		return err
	}
	_, err = c.Swap(ctx, key, []byte("renewed"), version)
	return err
}
