package server

import (
	"crypto/tls"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/kv"
)

func TestBoltBeyondLoopbackIsGuardedAsTheClientPortIs(t *testing.T) {
	for _, listen := range []string{":7687", "0.0.0.0:7687", "192.0.2.1:7687"} {
		_, err := (&Config{BoltListen: listen}).boltAddress()
		require.ErrorContains(t, err, "reach "+listen)

		secured := Config{BoltListen: listen, TLS: new(tls.Config)}
		_, err = secured.boltAddress()
		require.NoError(t, err)
		require.True(t, secured.Cluster.LocalUntilLogins)
	}
	_, err := (&Config{BoltListen: "7687"}).boltAddress()
	require.ErrorIs(t, err, kv.ErrConfig)
}

func TestRoutingTablesNameAHostThatClientsCanReach(t *testing.T) {
	for listen, want := range map[string]string{":7687": "db1:7687", "[::]:7687": "db1:7687", "192.0.2.1:7687": "192.0.2.1:7687", "[::1]:7687": "[::1]:7687"} {
		config := Config{BoltListen: listen}
		config.Cluster.Address = "db1:2379"
		bound, err := net.ResolveTCPAddr("tcp", listen)
		require.NoError(t, err)
		if bound.IP == nil {
			bound.IP = net.IPv6unspecified // as a listener reports it
		}
		require.Equal(t, want, config.boltForClients(bound))
	}
}

func startWithBolt(t *testing.T, store, name, boltListen string, clients *tls.Config) *Server {
	config := NewConfig(store)
	config.Listen, config.BoltListen, config.TLS = "127.0.0.1:0", boltListen, clients
	config.Node.Name, config.Node.CacheDir = name, t.TempDir()
	s, err := Start(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	require.NoError(t, s.AwaitReady(t.Context()))
	return s
}

func TestRoutingTablesLeaveOutNodesWithoutBolt(t *testing.T) {
	store := t.TempDir()
	first := startWithBolt(t, store, "first", "127.0.0.1:0", nil)
	startWithBolt(t, store, "without", "", nil)
	last := startWithBolt(t, store, "last", "127.0.0.1:0", nil)
	addresses, err := last.BoltAddresses()
	require.NoError(t, err)
	require.ElementsMatch(t, []string{first.BoltListening, last.BoltListening}, addresses)
}

func TestBoltLetsInOnlyThoseWhomTheNodesTLSDoes(t *testing.T) {
	trusted := selfSigned(t)
	s := startWithBolt(t, "mem://", "n1", "127.0.0.1:0", trusted)
	shakeHands := func(conn net.Conn, err error) error {
		require.NoError(t, err)
		defer func() { _ = conn.Close() }() // the node may have hung up
		if _, err := conn.Write(append([]byte{0x60, 0x60, 0xB0, 0x17, 0, 0, 0, 5}, make([]byte, 12)...)); err != nil {
			return err
		}
		_, err = io.ReadFull(conn, make([]byte, 4))
		return err
	}
	require.NoError(t, shakeHands(tls.Dial("tcp", s.BoltListening, trusted)))
	require.Error(t, shakeHands(tls.Dial("tcp", s.BoltListening, &tls.Config{RootCAs: trusted.RootCAs})))
	require.Error(t, shakeHands(net.Dial("tcp", s.BoltListening)))
	_, metrics := get(t, "https://"+s.Listening+"/metrics", trusted)
	require.Contains(t, metrics, "picket_bolt_connections")
}
