package test

import (
	"bufio"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const widgets = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

type kubectl struct {
	t                  testing.TB
	path, home, server string
}

func startAPIServer(t testing.TB, endpoints []string) kubectl {
	dir, address := t.TempDir(), freeAddress(t)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	keyFile, tokens := filepath.Join(dir, "accounts.key"), filepath.Join(dir, "tokens.csv")
	require.NoError(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), 0o600))
	require.NoError(t, os.WriteFile(tokens, []byte("token,admin,1,system:masters\n"), 0o600))
	host, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	background(t, exec.Command(program(t, "kube-apiserver"), "--etcd-servers", "http://"+strings.Join(endpoints, ",http://"),
		"--bind-address", host, "--advertise-address", host, "--endpoint-reconciler-type", "none", "--secure-port", port, "--cert-dir", dir,
		"--token-auth-file", tokens, "--service-cluster-ip-range", "10.0.0.0/24", "--etcd-compaction-interval", "5s",
		"--service-account-issuer", "test", "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile))
	k := kubectl{t, program(t, "kubectl"), dir, "https://" + address}
	await(t, func() error { return k.command("get --raw /readyz").Run() })
	return k
}

func (k kubectl) command(args string) *exec.Cmd {
	cmd := exec.CommandContext(k.t.Context(), k.path,
		append([]string{"--server", k.server, "--token", "token", "--insecure-skip-tls-verify"}, strings.Fields(args)...)...)
	cmd.Env = []string{"HOME=" + k.home}
	return cmd
}

func (k kubectl) run(args, stdin string) string {
	k.t.Helper()
	cmd := k.command(args)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	require.NoError(k.t, err, "%s: %s", args, out)
	return string(out)
}

func TestKubernetesRunsOnABucketAndOutlivesANode(t *testing.T) {
	startMinIO(t)
	c := startCluster(t, s3Store, 3, "--split-at", "/registry/configmaps/default/item-2,/registry/d,/registry/f,/registry/p,/registry/s")
	k := startAPIServer(t, c.addresses())
	k.run("create --validate=false -f -", widgets)
	k.run("wait --for condition=established crd/widgets.example.com", "")
	await(t, func() error { return k.command("get widgets").Run() })

	const items = 40
	create := func(from, to int) {
		var manifest strings.Builder
		for i := from; i < to; i++ {
			fmt.Fprintf(&manifest, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: item-%02d}}\n", i)
			fmt.Fprintf(&manifest, "---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: item-%02d}}\n", i)
		}
		k.run("create --validate=false -f -", manifest.String())
	}
	create(0, 1)
	watch := k.command("get widgets --watch --output-watch-events --no-headers")
	stdout, err := watch.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, watch.Start())
	defer kill(watch)
	events := bufio.NewScanner(stdout)
	expect := func(kind string, from, to int) {
		for i := from; i < to; i++ {
			require.True(t, events.Scan())
			require.Equal(t, []string{kind, fmt.Sprintf("item-%02d", i)}, strings.Fields(events.Text())[:2])
		}
	}
	expect("ADDED", 0, 1)
	create(1, items/2)

	// These go on at once, while the dead node's cells still have no writer.
	kill(c[0].process)
	create(items/2, items)
	for _, kind := range []string{"configmaps", "widgets"} {
		require.Equal(t, items, strings.Count(k.run("get --chunk-size 7 -o name "+kind, ""), "/item-"))
		k.run("delete --all --wait=false "+kind, "")
		require.Empty(t, k.run("get -o name "+kind, ""))
	}
	expect("ADDED", 1, items)
	expect("DELETED", 0, items)
	k.run("delete crd widgets.example.com", "")
}
