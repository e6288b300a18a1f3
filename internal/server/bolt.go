package server

import (
	"fmt"
	"net"

	"github.com/picketdb/picket/internal/api/bolt"
	"github.com/picketdb/picket/internal/kv"
)

// boltAddress returns nil if Bolt is off.
func (c *Config) boltAddress() (*net.TCPAddr, error) {
	if c.BoltListen == "" {
		return nil, nil
	}
	address, err := net.ResolveTCPAddr("tcp", c.BoltListen)
	if err != nil {
		return nil, fmt.Errorf("%w: listen for Bolt on %q, which must be HOST:PORT: %w", kv.ErrConfig, c.BoltListen, err)
	}
	return address, c.guard(c.BoltListen, address.IP)
}

// listenForBolt comes once the node's own address is settled. It returns nil if Bolt is off.
func (c *Config) listenForBolt(address *net.TCPAddr) (net.Listener, error) {
	if address == nil {
		return nil, nil
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listen for Bolt: %w", err)
	}
	c.Cluster.Bolt = c.boltForClients(listener.Addr().(*net.TCPAddr))
	return listener, nil
}

// boltForClients returns the address that goes in routing tables. A host stays as it was given, since a certificate may name it.
func (c *Config) boltForClients(bound *net.TCPAddr) string {
	named := c.BoltListen
	if bound.IP.IsUnspecified() {
		named = c.Cluster.Address
	}
	host, _, _ := net.SplitHostPort(named) // both have been checked
	return net.JoinHostPort(host, fmt.Sprint(bound.Port))
}

func (s *Server) serveBolt(listener net.Listener, config Config) {
	if listener == nil {
		return
	}
	s.bolt = bolt.Serve(s.Member, listener, config.TLS)
	s.BoltListening = listener.Addr().String()
	s.monitor.WatchBolt(s.bolt.Connections)
}

func (s *Server) closeBolt() error {
	if s.bolt == nil {
		return nil
	}
	return s.bolt.Close()
}
