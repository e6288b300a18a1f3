package joined

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"

	"golang.org/x/net/netutil"

	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/stream"
	"github.com/picketdb/picket/internal/transport/wire"
)

const maxConnections = 4096

// A Network carries a process's calls, and brings it those of its peers. The simulation has its own.
type Network interface {
	peer.Network
	// Address is where the peers find it.
	Address() string
	// Serve has a member answer them, until Close.
	Serve(*cluster.Member)
}

// sockets is the machine's network. It lets in only those who have a certificate from the store's authority.
type sockets struct {
	*peer.Client
	address  string
	listener net.Listener
	server   *http.Server // nil before Serve
	served   chan error
}

// listen takes HOST, HOST:PORT or nothing. With no port it takes a free one, and with nothing it stays on loopback.
func listen(address string, identity *tls.Config) (*sockets, error) {
	host, port := cmp.Or(address, "127.0.0.1"), "0"
	_, notIP := netip.ParseAddr(host)
	if notIP != nil && strings.Contains(host, ":") {
		var err error
		if host, port, err = net.SplitHostPort(address); err != nil {
			return nil, fmt.Errorf("%w: the address %q is not HOST or HOST:PORT", kv.ErrConfig, address)
		}
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, fmt.Errorf("%w: the address %q must be one of this machine's own, with a port that is free: %w", kv.ErrConfig, address, err)
	}
	bound := listener.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		if host, err = os.Hostname(); err != nil {
			return nil, errors.Join(fmt.Errorf("%w: the address %q needs a host: %w", kv.ErrConfig, address, err), listener.Close())
		}
	}
	return &sockets{
		Client:   peer.NewClient(stream.Open, identity),
		address:  net.JoinHostPort(host, fmt.Sprint(bound.Port)),
		listener: tls.NewListener(netutil.LimitListener(listener, maxConnections), identity),
	}, nil
}

func (s *sockets) Address() string { return s.address }

func (s *sockets) Serve(member *cluster.Member) {
	s.server = stream.NewHTTPServer(peer.NewServer(wire.Handler(member.ServePeer)), member.Logger)
	s.served = make(chan error, 1)
	go func() { s.served <- s.server.Serve(s.listener) }()
}

func (s *sockets) Close() error {
	err := s.Client.Close()
	if s.server == nil {
		return errors.Join(err, s.listener.Close())
	}
	err = errors.Join(err, s.server.Close())
	if failure := <-s.served; !errors.Is(failure, http.ErrServerClosed) {
		return errors.Join(err, failure)
	}
	return err
}
