package test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/graph"
)

// driverScript runs one of testdata/bolt with Neo4j's driver for JavaScript.
func driverScript(t *testing.T, name string, args ...string) *exec.Cmd {
	modules, err := filepath.Abs(filepath.Join("..", ".tools", "servers", "neo4j-driver", "node_modules"))
	require.NoError(t, err)
	if _, err := os.Stat(filepath.Join(modules, "neo4j-driver")); err != nil {
		skip(t, "neo4j-driver is not installed")
	}
	cmd := exec.CommandContext(t.Context(), program(t, "node"), append([]string{filepath.Join("testdata", "bolt", name)}, args...)...)
	cmd.Env = []string{"NODE_PATH=" + modules}
	return cmd
}

func requireScriptPasses(t *testing.T, cmd *exec.Cmd) {
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestNeo4jsDriverMergesThroughAKill(t *testing.T) {
	script, store := driverScript(t, "merge.js"), t.TempDir()
	var c cluster
	var bolts []string
	for i := range 3 {
		bolts = append(bolts, freeAddress(t))
		flags := slices.Concat(clusterFlags, []string{"--bolt-listen", bolts[i]})
		c = append(c, &node{cli: newCLI(t, store), name: fmt.Sprint("n", i+1), address: freeAddress(t), flags: flags})
		c[i].start()
	}
	for _, n := range c {
		n.await("/readyz")
	}
	c.awaitPlacement()

	// The victim writes the graph's cell, which is the last, and is the one node that the driver's URL names.
	require.Greater(t, graph.DefaultPrefix, cellKeys[len(cellKeys)-1:])
	writer := c.writers()[len(cellKeys)-1]
	victim := slices.IndexFunc(c, func(n *node) bool { return n.name == writer })
	script.Args = slices.Concat(script.Args, bolts[victim:], bolts[:victim])

	var complaints strings.Builder
	script.Stderr = &complaints
	done, err := script.StdinPipe()
	require.NoError(t, err)
	requests, err := script.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, script.Start())
	for lines := bufio.NewScanner(requests); lines.Scan(); {
		switch lines.Text() {
		case "kill":
			kill(c[victim].process)
		case "restart":
			c[victim].start()
		default:
			t.Log(lines.Text())
			continue
		}
		_, err := fmt.Fprintln(done)
		require.NoError(t, err)
	}
	err = script.Wait()
	require.NoError(t, err, complaints.String())
}

func TestNeo4jsDriverRunsStatements(t *testing.T) {
	address := freeAddress(t)
	script := driverScript(t, "statements.js", address)
	t.Setenv("PICKET_BOLT_LISTEN", address)
	startNode(t, t.TempDir())
	requireScriptPasses(t, script)
}

func TestNeo4jsDriverUsesTLSAndLogsIn(t *testing.T) {
	address, files := freeAddress(t), t.TempDir()
	script := driverScript(t, "logins.js", address, files)
	c := startNode(t, t.TempDir())
	c.enableLogins("ann", graph.DefaultPrefix)
	c[0].stop()

	server, ann, stranger := newCredential(t, "node"), newCredential(t, "ann"), newCredential(t, "stranger")
	mountSecret(t, files, map[string][]byte{
		"node.crt": server.cert, "node.key": server.key, "clients.crt": slices.Concat(ann.cert, stranger.cert),
		"ann.crt": ann.cert, "ann.key": ann.key, "stranger.crt": stranger.cert, "stranger.key": stranger.key,
	})
	c[0].flags = []string{
		"--bolt-listen", address, "--cert-file", filepath.Join(files, "node.crt"), "--key-file", filepath.Join(files, "node.key"),
		"--trusted-ca-file", filepath.Join(files, "clients.crt"),
	}
	c[0].start()
	await(t, func() error {
		_, err := getOverTLS("https://"+c[0].address+"/health", ann.trusting(t, server))
		return err
	})
	script.Env = append(script.Env, "NODE_EXTRA_CA_CERTS="+filepath.Join(files, "node.crt"))
	requireScriptPasses(t, script)
}
