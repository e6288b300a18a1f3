package test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/testing/rig"
)

// format1Release is the commit of the release that wrote format 1.
const format1Release = "fcc01b7"

// buildFormat1 builds that release's command from the repository's history. It keeps the result beside the servers, since it never changes.
func buildFormat1(tb testing.TB) string {
	program, err := filepath.Abs(filepath.Join("..", ".tools", "picket-"+format1Release))
	require.NoError(tb, err)
	if _, err := os.Stat(program); err == nil {
		return program
	}
	archive, err := exec.Command("git", "-C", "..", "archive", format1Release).Output()
	if err != nil {
		skip(tb, "the checkout's history lacks the release "+format1Release)
	}
	source := tb.TempDir()
	unpack := exec.Command("tar", "-x", "-C", source)
	unpack.Stdin = bytes.NewReader(archive)
	require.NoError(tb, unpack.Run())
	compile := exec.Command("go", "build", "-o", program+".new", "./cmd/picket")
	compile.Dir, compile.Env = source, append(os.Environ(), "CGO_ENABLED=0")
	out, err := compile.CombinedOutput()
	require.NoError(tb, err, "%s", out)
	require.NoError(tb, os.Rename(program+".new", program))
	return program
}

// rollingUpgrade replaces the nodes of the old release one at a time, under load, and returns the worst delays.
func rollingUpgrade(tb testing.TB, old string, flags ...string) delays {
	startBadBucket(tb, startMinIO(tb), troubles{delay: addedDelay})
	c, keys := planDefault(tb, 16, flags...)
	for _, n := range c {
		n.program = old
		n.start()
	}
	c.awaitShares(len(keys))
	oldCommand := c[0].cli
	l := startLoad(tb, picketAccounts{c.dial()}, keys)
	for i, n := range c {
		time.Sleep(time.Second)
		if i == len(c)-1 {
			require.Contains(tb, oldCommand.run("status"), n.name, "the old release can use the store while it has a node there")
		}
		n.stop()
		n.program = binary
		n.start()
		n.await("/health")
		c.awaitShares(len(keys))
	}
	await(tb, func() error {
		if oldCommand.command("status").Run() == nil {
			return errors.New("the old release still opens the store")
		}
		return nil
	})
	time.Sleep(time.Second)
	seen := l.finish(tb)
	const refusal = "object format has format 2, and this build reads up to 1"
	require.Contains(tb, oldCommand.fail("status"), refusal)
	require.Contains(tb, oldCommand.fail("serve", "--name", "old", "--listen", freeAddress(tb)), refusal)

	kill(c[0].process)
	c[1:].awaitShares(len(keys))
	data, err := rig.Read(tb.Context(), c[1:].dial())
	require.NoError(tb, err)
	require.NotEmpty(tb, data)
	require.NoError(tb, checkTotal(data))
	require.Contains(tb, c[1].run("check"), ": ok")
	return seen
}

func TestAClusterOfTheLastReleaseIsUpgradedANodeAtATime(t *testing.T) {
	old := buildFormat1(t)
	for _, replicas := range []string{"1", "3"} {
		t.Run("replicas-"+replicas, func(t *testing.T) { rollingUpgrade(t, old, "--replicas", replicas, "--heartbeat", "1s") })
	}
}

func TestAnOldNodeRefusesWorkThatItWouldMisread(t *testing.T) {
	store := t.TempDir()
	old := &node{cli: newCLI(t, store), name: "old", address: freeAddress(t), flags: clusterFlags}
	old.program = buildFormat1(t)
	old.start()
	old.await("/health")
	joined, err := picket.Join(t.Context(), store, picket.WithCacheDir(t.TempDir()))
	require.NoError(t, err)
	defer func() { require.NoError(t, joined.Close()) }()
	works := []func(*picket.Tx) error{
		func(tx *picket.Tx) error { return tx.Add([]byte("a"), 1) },
		func(tx *picket.Tx) error { return tx.Append([]byte("b"), nil) },
		func(tx *picket.Tx) error { return tx.PutFor([]byte("c"), nil, time.Hour) },
	}
	for _, db := range []*picket.DB{cluster{old}.dial(), joined} {
		require.NoError(t, rig.Put(t.Context(), db, rig.Data{"a": "1"}))
		require.NoError(t, db.Update(t.Context(), func(tx *picket.Tx) error { return add(tx, 'a', 1) }))
		for _, work := range works {
			err := db.Update(t.Context(), work)
			require.ErrorIs(t, err, picket.ErrRolledBack)
			require.ErrorContains(t, err, "a node of an older release is using the database")
		}
	}
	require.Equal(t, "a\t2\n", old.run("scan"))
	old.stop()
	for _, work := range works {
		await(t, func() error { return joined.Update(t.Context(), work) })
	}
}

func BenchmarkRollingUpgrade(b *testing.B) {
	old := buildFormat1(b)
	for _, replicas := range []string{"1", "3"} {
		b.Run("replicas-"+replicas, func(b *testing.B) { rollingUpgrade(b, old, "--replicas", replicas).report(b, "longest") })
	}
}
