package test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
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

// BenchmarkLeadersThroughFailovers requires Kubernetes' controllers and Patroni to keep their leaders, while the nodes
// that hold their keys are struck: one of three, and then one of the last two.
func BenchmarkLeadersThroughFailovers(b *testing.B) {
	for _, replicas := range []string{"1", "3"} {
		b.Run("killed-replicas-"+replicas, func(b *testing.B) { keepLeaders(b, replicas, syscall.SIGKILL) })
		b.Run("paused-replicas-"+replicas, func(b *testing.B) { keepLeaders(b, replicas, syscall.SIGSTOP) })
	}
}

func keepLeaders(b *testing.B, replicas string, strike syscall.Signal) {
	startBadBucket(b, startMinIO(b), troubles{delay: addedDelay})
	c, _ := planDefault(b, 12, "--replicas", replicas, "--split-at", "/registry/d,/registry/l,/registry/m,/service")
	c.startAll()
	c.awaitShares(16)
	const kubernetesLeases, patroniKeys = 2, 4 // their cells, in the order of the keys
	writers := c.writers()
	spared := slices.IndexFunc(c, func(n *node) bool { return n.name != writers[kubernetesLeases] && n.name != writers[patroniKeys] })
	victims := slices.Delete(slices.Clone(c), spared, spared+1)

	endpoints := c.addresses()
	if strike == syscall.SIGSTOP {
		// kube-apiserver goes on sending requests to a paused server for 40 s, and nothing that the others do can stop it.
		endpoints = []string{c[spared].address}
	}
	holder := startControllerManager(b, startAPIServer(b, endpoints))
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
	for round := range 2 {
		for _, victim := range victims {
			victim.signal(strike)
			// That is longer than either leader lasts with no renewal.
			time.Sleep(22 * time.Second)
		}
		victims.killAll()
		victims.startAll()
		c.awaitShares(16)
		require.Equal(b, first, leaders(), "round %d", round)
		slices.Reverse(victims)
	}
}

// startTime tells one run of its PostgreSQL from another. A primary that is demoted is restarted.
func (p *patroni) startTime() string {
	lock, err := os.ReadFile(filepath.Join(p.dir, "data", "postmaster.pid"))
	require.NoError(p.t, err)
	return strings.Split(string(lock), "\n")[2]
}
