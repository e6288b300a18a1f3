package test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// startControllerManager runs it with leader election, and the default times for that. It exits if it loses its lease.
func startControllerManager(tb testing.TB, k kubectl) (holder func() string) {
	settings := filepath.Join(k.home, "kubeconfig")
	require.NoError(tb, os.WriteFile(settings, fmt.Appendf(nil, `
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: %q, insecure-skip-tls-verify: true}}]
users: [{name: test, user: {token: token}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
`, k.server), 0o600))
	background(tb, exec.Command(program(tb, "kube-controller-manager"), "--kubeconfig", settings, "--secure-port", "0",
		"--controllers", "namespace,serviceaccount", "--leader-elect"))
	const get = "get lease kube-controller-manager --namespace kube-system -o jsonpath="
	await(tb, func() error { return k.command(get + "{}").Run() })
	return func() string {
		renewed := k.run(get+"{.spec.renewTime}", "")
		await(tb, func() error {
			if k.run(get+"{.spec.renewTime}", "") == renewed {
				return errors.New("the controller manager no longer renews its lease")
			}
			return nil
		})
		return k.run(get+"{.spec.holderIdentity},{.spec.leaseTransitions}", "")
	}
}

// BenchmarkLeadersThroughFailovers requires Kubernetes' controllers and Patroni to keep their leaders, while each node in turn is killed or paused.
func BenchmarkLeadersThroughFailovers(b *testing.B) {
	for _, replicas := range []string{"1", "3"} {
		b.Run("replicas-"+replicas, func(b *testing.B) {
			startBadBucket(b, startMinIO(b), troubles{delay: addedDelay})
			c, _ := planDefault(b, 12, "--replicas", replicas, "--split-at", "/registry/d,/registry/l,/registry/m,/service")
			c.startAll()
			c.awaitShares(16)
			holder := startControllerManager(b, startAPIServer(b, c))
			primary := startPatroni(b, "first", c)
			primary.awaitRole("primary")
			startPatroni(b, "second", c).awaitRole("replica")
			leaders := func() []string {
				key, err := c.etcd().Get(b.Context(), "/service/shop/leader")
				require.NoError(b, err)
				require.Len(b, key.Kvs, 1)
				require.NoError(b, primary.sql("create temporary table writable ()"))
				return []string{holder(), fmt.Sprint(key.Kvs[0].CreateRevision), primary.startTime()}
			}
			first := leaders()
			for round := range 6 {
				victim := c[round%3]
				victim.signal(slices.Concat(killed, paused).of(round))
				// That is longer than either leader lasts with no renewal.
				time.Sleep(25 * time.Second)
				kill(victim.process)
				victim.start()
				c.awaitShares(16)
				require.Equal(b, first, leaders(), "round %d", round)
			}
		})
	}
}

// startTime tells one run of its PostgreSQL from another. A primary that is demoted is restarted.
func (p *patroni) startTime() string {
	lock, err := os.ReadFile(filepath.Join(p.dir, "data", "postmaster.pid"))
	require.NoError(p.t, err)
	return strings.Split(string(lock), "\n")[2]
}
