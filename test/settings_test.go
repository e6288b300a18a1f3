package test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// getOverTLS makes a new connection, and returns its state.
func getOverTLS(url string, config *tls.Config) (*tls.ConnectionState, error) {
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return response.TLS, errors.Join(err, response.Body.Close())
}

func TestANodeTakesSettingsFromAFileAndTheEnvironment(t *testing.T) {
	dir, address := t.TempDir(), freeAddress(t)
	c, file := newCLI(t, filepath.Join(dir, "store")), filepath.Join(dir, "picket.yaml")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, "store: %s\nlisten: %s\nname: in-file\nsplit-at:\n  - a,b\n", c.store, address), 0o600))
	serve := exec.Command(binary, "serve")
	serve.Env = []string{"PICKET_CONFIG=" + file, "PICKET_NAME=in-environment", "PICKET_CACHE_DIR=" + c.cache}
	background(t, serve)
	await(t, func() error { return getOK("http://" + address + "/health") })

	status := c.run("status", "--json")
	require.Contains(t, status, `"start":"a,b"`)
	require.Contains(t, status, `"writer":"in-environment"`)
}

// A renewingNode has its files for TLS in a mounted Secret.
type renewingNode struct {
	t                    *testing.T
	secret, log          string
	clientURL, healthURL string
}

func startRenewingNode(t *testing.T, server, client credential) renewingNode {
	dir, address, monitoring := t.TempDir(), freeAddress(t), "https://"+freeAddress(t)
	n := renewingNode{t, filepath.Join(dir, "tls"), filepath.Join(dir, "log"), "https://" + address + "/readyz", monitoring + "/readyz"}
	n.mount(server.cert, server.key, client.cert)
	serve := newCLI(t, "mem://").command("serve", "--listen", address, "--listen-metrics-urls", monitoring,
		"--cert-file", "tls/tls.crt", "--key-file", "tls/tls.key", "--trusted-ca-file", "tls/ca.crt")
	log, err := os.Create(n.log)
	require.NoError(t, err)
	serve.Dir, serve.Stderr = dir, log
	require.NoError(t, serve.Start())
	require.NoError(t, log.Close())
	t.Cleanup(func() { kill(serve) })
	config := client.trusting(t, server)
	await(t, func() error { _, err := getOverTLS(n.clientURL, config); return err })
	return n
}

func (n renewingNode) mount(cert, key, authorities []byte) {
	mountSecret(n.t, n.secret, map[string][]byte{"tls.crt": cert, "tls.key": key, "ca.crt": authorities})
}

// requireServes requires that both ports show the server's certificate, and let the client in.
func (n renewingNode) requireServes(server, client credential) {
	n.t.Helper()
	for _, url := range []string{n.clientURL, n.healthURL} {
		_, err := getOverTLS(url, client.trusting(n.t, server))
		require.NoError(n.t, err)
	}
}

func (n renewingNode) warnings() int {
	log, err := os.ReadFile(n.log)
	require.NoError(n.t, err)
	return strings.Count(string(log), "the last good ones stay in use")
}

func TestRenewedCertificatesAreUsedWithNoRestart(t *testing.T) {
	oldServer, oldClient := newCredential(t, "old node"), newCredential(t, "old app")
	newServer, newClient := newCredential(t, "new node"), newCredential(t, "new app")
	n := startRenewingNode(t, oldServer, oldClient)
	_, err := getOverTLS(n.clientURL, newClient.trusting(t, oldServer))
	require.Error(t, err)
	returning := oldClient.trusting(t, oldServer, newServer)
	for _, resumes := range []bool{false, true} {
		state, err := getOverTLS(n.clientURL, returning)
		require.NoError(t, err)
		require.Equal(t, resumes, state.DidResume)
	}

	n.mount(newServer.cert, newServer.key, newClient.cert)
	n.requireServes(newServer, newClient)
	_, err = getOverTLS(n.clientURL, returning)
	require.Error(t, err, "a session does not outlast the authority that it was admitted by")
	require.Zero(t, n.warnings())
}

func TestABadRenewalLeavesTheLastGoodCertificatesInUse(t *testing.T) {
	server, client, next := newCredential(t, "node"), newCredential(t, "app"), newCredential(t, "next")
	n := startRenewingNode(t, server, client)
	write := func(name string, content []byte) {
		require.NoError(t, os.WriteFile(filepath.Join(n.secret, name), content, 0o600))
	}
	for i, spoil := range []func(){
		func() { write("tls.crt", nil) },
		func() { write("tls.crt", next.cert) },
		func() { n.mount(slices.Concat(next.cert, server.cert[:100]), next.key, client.cert) },
		func() { require.NoError(t, os.Remove(filepath.Join(n.secret, "tls.key"))) },
		func() { write("ca.crt", slices.Concat(next.cert, client.cert[:100])) },
	} {
		spoil()
		n.requireServes(server, client)
		n.requireServes(server, client)
		require.Equal(t, i+1, n.warnings())
	}

	// The pair is renewed though the authorities are still cut short.
	write("tls.crt", next.cert)
	write("tls.key", next.key)
	n.requireServes(next, client)
}
