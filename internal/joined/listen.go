package joined

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"golang.org/x/net/netutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
)

const (
	maxConnections   = 4096
	handshakeTimeout = 10 * time.Second
)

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
	server   *grpc.Server
	served   chan error // nil before Serve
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
	options := append(peer.ServerOptions(), grpc.Creds(credentials.NewTLS(identity)), grpc.ConnectionTimeout(handshakeTimeout))
	return &sockets{
		Client:   peer.NewClient(identity),
		address:  net.JoinHostPort(host, fmt.Sprint(bound.Port)),
		listener: netutil.LimitListener(listener, maxConnections),
		server:   grpc.NewServer(options...),
	}, nil
}

func (s *sockets) Address() string { return s.address }

func (s *sockets) Serve(member *cluster.Member) {
	peer.Register(s.server, wire.Handler(member.ServePeer))
	s.served = make(chan error, 1)
	go func() { s.served <- s.server.Serve(s.listener) }()
}

func (s *sockets) Close() error {
	err := s.Client.Close()
	s.server.Stop()
	if s.served == nil {
		return errors.Join(err, s.listener.Close())
	}
	if failure := <-s.served; !errors.Is(failure, grpc.ErrServerStopped) {
		return errors.Join(err, failure)
	}
	return err
}
