package test

import (
	"bufio"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// enableLogins has root, and a user who may use the keys under a prefix. Each one's password is its name.
func (c cluster) enableLogins(user, prefix string) {
	tb, client := c[0].tb, c.etcd()
	_, err := client.RoleAdd(tb.Context(), user)
	require.NoError(tb, err)
	_, err = client.RoleGrantPermission(tb.Context(), user, prefix, clientv3.GetPrefixRangeEnd(prefix), clientv3.PermissionType(clientv3.PermReadWrite))
	require.NoError(tb, err)
	for _, name := range []string{"root", user} {
		_, err = client.UserAdd(tb.Context(), name, name)
		require.NoError(tb, err)
		_, err = client.UserGrantRole(tb.Context(), name, name)
		require.NoError(tb, err)
	}
	_, err = client.AuthEnable(tb.Context())
	require.NoError(tb, err)
}

func TestEtcdctlsUserAndRoleCommandsPrintWhatTheyDoOnEtcd(t *testing.T) {
	etcdctl := program(t, "etcdctl")
	endpoints := []string{startEtcd(t).Endpoints()[0], startNode(t, t.TempDir())[0].address}
	const root, ann = "--user root:r ", "--user ann:a "
	for _, args := range []string{
		"auth enable", "user add root:r", "user add root:r", "user add ann:a", "user add app --no-password", "role add shop", "role add shop",
		"role grant-permission shop --prefix readwrite shop/", "role grant-permission shop read a c", "role grant-permission shop --from-key write x",
		"role grant-permission none read a", "user grant-role ann shop", "user grant-role ann none", "auth enable",
		"get a", "--user ann:wrong get a", "--user app:a get a", ann + "put shop/1 v", ann + "put a v", ann + "get a c", ann + "get a d", ann + "put y v",
		ann + "lock shop/mutex /bin/echo held", ann + "lock mutex /bin/echo held", ann + "compact 1", ann + "user list", ann + "user get ann", ann + "role get shop",
		root + "user list", root + "user get ann --detail", root + "role list", root + "role get root",
		root + "role revoke-permission shop a c", root + "role revoke-permission shop a c", ann + "get a", root + "role get shop",
		root + "user passwd ann --interactive=false", ann + "get shop/1", "--user ann:typed get shop/1",
		root + "user revoke-role ann shop", "--user ann:typed get shop/1", root + "role delete shop", root + "user delete ann",
		root + "user delete root", root + "role delete root", root + "user revoke-role root root", "auth disable", root + "auth disable", "get shop/1",
	} {
		var told []string
		for _, endpoint := range endpoints {
			cmd := exec.CommandContext(t.Context(), etcdctl, append([]string{"--endpoints", endpoint}, strings.Fields(args)...)...)
			cmd.Env, cmd.Stdin = []string{"ETCDCTL_API=3"}, strings.NewReader("typed\n")
			out, err := cmd.CombinedOutput()
			// The client's log has times and addresses.
			told = append(told, fmt.Sprint(regexp.MustCompile(`(?m)^\{"level".*\n`).ReplaceAllString(string(out), ""), err))
		}
		require.Equal(t, told[0], told[1], args)
	}
}

func TestCommandsLogIn(t *testing.T) {
	c := startNode(t, t.TempDir())
	c.enableLogins("ann", "shop/")
	elsewhere, to := newCLI(t, t.TempDir()), "--endpoints="+c[0].address
	require.Contains(t, elsewhere.fail("get", to, "shop/1"), "the database needs a login (see --user)")
	require.Contains(t, elsewhere.fail("get", to, "--user", "ann:guess", "shop/1"), "name or password is wrong")
	require.Contains(t, elsewhere.fail("put", to, "--user", "ann:ann", "other", "v"), `user "ann" may not write the key "other"`)
	elsewhere.run("put", to, "--user", "ann:ann", "shop/1", "v")
	require.Contains(t, elsewhere.fail("export", to, "--user", "ann:ann"), "may not read")
	require.Contains(t, elsewhere.run("export", to, "--user", "ann:ann", "shop/"), "shop/1")
	require.Contains(t, elsewhere.run("bench", to, "--user", "ann:ann", "--prefix", "shop/bench/", "--duration", "100ms", "--keys", "10"), "a second")
	require.Equal(t, "v\n", c[0].run("get", "shop/1"), "whoever has the store needs no login")

	fromEnvironment := elsewhere.command("get", to, "shop/1")
	fromEnvironment.Env = append(fromEnvironment.Env, "PICKET_USER=ann:ann")
	out, err := fromEnvironment.Output()
	require.NoError(t, err)
	require.Equal(t, "v\n", string(out))

	reset := c[0].command("passwd", "root")
	reset.Stdin = strings.NewReader("\ufefffound again\r\n")
	require.NoError(t, reset.Run())
	require.Contains(t, elsewhere.fail("get", to, "--user", "root:root", "shop/1"), "name or password is wrong")
	require.Equal(t, "v\n", elsewhere.run("get", to, "--user", "root:found again", "shop/1"))

	for _, args := range [][]string{{to, "--user", "ann"}, {"--user", "ann:ann"}} {
		require.EqualError(t, elsewhere.command(append([]string{"get", "shop/1"}, args...)...).Run(), "exit status 2")
	}
	asking := elsewhere.command("get", to, "--user", "ann", "shop/1")
	terminal, err := pty.Start(asking)
	require.NoError(t, err)
	defer func() { require.NoError(t, terminal.Close()) }()
	prompt, err := bufio.NewReader(terminal).ReadString(':')
	require.NoError(t, err)
	require.Equal(t, "Password of ann:", prompt)
	_, err = terminal.WriteString("ann\n")
	require.NoError(t, err)
	require.NoError(t, asking.Wait())
}
