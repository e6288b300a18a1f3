package test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASyncThatIsKilledIsFinishedByTheNext(t *testing.T) {
	a, b := newCLI(t, t.TempDir()), newCLI(t, t.TempDir())
	a.run("graph", "import", writeRandomEdges(t, 25_000))
	b.run("put", "own", "b")
	for range 2 {
		b.killAtSlot(3, "sync", a.store, b.store)
	}
	require.Contains(t, b.run("sync", a.store, b.store), "; 0 conflicts")
	all := a.run("export")
	require.Greater(t, strings.Count(all, "\n"), 49_000)
	require.Equal(t, sha256.Sum256([]byte(all)), sha256.Sum256([]byte(b.run("export"))))
}

func TestAFollowerSyncsABucketWithANodeThatComesAndGoes(t *testing.T) {
	startMinIO(t)
	hub, site := newCLI(t, s3Store), &node{cli: newCLI(t, t.TempDir()), name: "site", address: freeAddress(t)}
	has := func(c cli, want string) {
		await(t, func() error {
			if out, err := c.command("scan").CombinedOutput(); err != nil || string(out) != want {
				return errors.Join(err, fmt.Errorf("it has %q", out))
			}
			return nil
		})
	}
	site.start()
	site.await("/health")
	site.run("put", "k", "site")
	follower := hub.command("sync", site.address, hub.store, "--follow", "--interval", "100ms")
	background(t, follower)
	has(hub, "k\tsite\n")

	site.stop()
	hub.run("txn", "--wait", "1m", "del k", "put l hub")
	site.start()
	has(site.cli, "l\thub\n")
	require.NoError(t, follower.Process.Signal(syscall.SIGINT))
	require.NoError(t, follower.Wait())
}
