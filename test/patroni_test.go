package test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

const patroniSettings = `
scope: shop
name: %s
restapi: {listen: %q, connect_address: %[2]q}
etcd3: {hosts: %q, username: patroni, password: patroni}
watchdog: {mode: "off"}
bootstrap:
  dcs: {ttl: 20, loop_wait: 1, retry_timeout: 8}
  initdb: [no-sync]
postgresql:
  listen: %q
  connect_address: %[4]q
  data_dir: %s/data
  pgpass: %[5]s/pgpass
  bin_dir: %s
  pg_hba: [host all all 127.0.0.1/32 trust, host replication all 127.0.0.1/32 trust]
  parameters: {unix_socket_directories: "", fsync: "off", shared_buffers: 16MB}
  authentication: {superuser: {username: postgres}, replication: {username: replicator, password: replicator}}
`

type patroni struct {
	t                       testing.TB
	api, postgres, dir, bin string
	process                 *exec.Cmd
}

func startPatroni(t testing.TB, name string, c cluster) *patroni {
	dir := postgresDir(t)
	p := &patroni{t: t, api: freeAddress(t), postgres: freeAddress(t), dir: dir, bin: postgresBin(t)}
	settings := filepath.Join(dir, "patroni.yml")
	require.NoError(t, os.WriteFile(settings, fmt.Appendf(nil, patroniSettings, name, p.api, strings.Join(c.addresses(), ","), p.postgres, dir, p.bin), 0o644))
	p.process = unprivileged(dir, program(t, "patroni"), settings)
	background(t, p.process)
	// Only now is there a process to end: the test may have skipped above.
	t.Cleanup(p.crash)
	return p
}

// crash ends Patroni and its PostgreSQL, and leaves its lease to run out.
func (p *patroni) crash() {
	kill(p.process)
	lock := filepath.Join(p.dir, "data", "postmaster.pid")
	if content, err := os.ReadFile(lock); err == nil {
		pid, err := strconv.Atoi(strings.Fields(string(content))[0])
		require.NoError(p.t, err)
		require.NoError(p.t, syscall.Kill(pid, syscall.SIGQUIT))
		await(p.t, func() error {
			if _, err := os.Stat(lock); err == nil {
				return errors.New("PostgreSQL is still running")
			}
			return nil
		})
	}
}

func (p *patroni) awaitRole(role string) {
	await(p.t, func() error { return getOK("http://" + p.api + "/" + role) })
}

func (p *patroni) sql(statement string) error {
	out, err := exec.CommandContext(context.WithoutCancel(p.t.Context()), filepath.Join(p.bin, "psql"),
		"postgres://postgres@"+p.postgres+"/postgres", "--command", statement).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func TestPatroniWithALoginElectsALeaderAndFailsOver(t *testing.T) {
	t.Parallel()
	c := startCluster(t, t.TempDir(), 3)
	c.enableLogins("patroni", "/service/shop/")
	first := startPatroni(t, "first", c)
	first.awaitRole("primary")
	require.NoError(t, first.sql("create table orders (id int)"))
	second := startPatroni(t, "second", c)
	second.awaitRole("replica")
	await(t, func() error { return second.sql("select * from orders") })
	require.Equal(t, "first\n", c[0].run("get", "/service/shop/leader"))

	first.crash()
	second.awaitRole("primary")
	await(t, func() error { return second.sql("insert into orders values (1)") })
	require.Equal(t, "second\n", c[0].run("get", "/service/shop/leader"))
}
