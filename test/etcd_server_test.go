package test

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

var buildEtcd = build("etcd", ".", "go.etcd.io/etcd/server/v3")

// startEtcd runs the real one, of the version in go.mod.
func startEtcd(tb testing.TB) *clientv3.Client {
	return startEtcdCluster(tb, 1, "--unsafe-no-fsync").client()
}

type etcdMember struct {
	tb      testing.TB
	url     string
	args    []string
	process *exec.Cmd
}

func (m *etcdMember) start() {
	path, err := buildEtcd()
	require.NoError(m.tb, err)
	m.process = exec.Command(path, m.args...)
	background(m.tb, m.process)
}

type etcdCluster []*etcdMember

func startEtcdCluster(tb testing.TB, size int, flags ...string) (c etcdCluster) {
	var initial []string
	for i := range size {
		clients, peers := "http://"+freeAddress(tb), "http://"+freeAddress(tb)
		initial = append(initial, fmt.Sprint("e", i, "=", peers))
		c = append(c, &etcdMember{tb: tb, url: clients, args: append([]string{
			"--name", fmt.Sprint("e", i), "--data-dir", tb.TempDir(), "--log-level", "error", "--listen-client-urls", clients,
			"--advertise-client-urls", clients, "--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers,
		}, flags...)})
	}
	for _, m := range c {
		m.args = append(m.args, "--initial-cluster", strings.Join(initial, ","))
		m.start()
	}
	c.awaitHealth()
	return c
}

func (c etcdCluster) awaitHealth() {
	for _, m := range c {
		await(m.tb, func() error { return getOK(m.url + "/health") })
	}
}

func (c etcdCluster) client() *clientv3.Client {
	var urls []string
	for _, m := range c {
		urls = append(urls, m.url)
	}
	return etcdClient(c[0].tb, urls...)
}

func (c etcdCluster) leader() (leader *etcdMember) {
	client := c.client()
	await(c[0].tb, func() error {
		for _, m := range c {
			if status, err := client.Status(m.tb.Context(), m.url); err == nil && status.Leader == status.Header.MemberId {
				leader = m
				return nil
			}
		}
		return errors.New("etcd has no leader")
	})
	return leader
}

func etcdClient(tb testing.TB, endpoints ...string) *clientv3.Client {
	client, err := clientv3.New(clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop(), MaxCallSendMsgSize: 100 << 20})
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = client.Close() }) // it reports its own cancellation
	return client
}
