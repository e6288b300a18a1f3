// Package server puts a member of a cluster on the network.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/peer"
	"github.com/picketdb/picket/internal/wire"
)

const (
	maxConnections = 16_384
	httpTimeout    = 10 * time.Second
)

// Config is all of a node's settings.
type Config struct {
	Node node.Config
	// Cluster's Address follows from Listen if it is empty.
	Cluster cluster.Config
	Listen  string
	// TLS is for clients, who connect in plain text if it is nil.
	TLS *tls.Config
	// Insecure lets clients that are not authenticated connect from other machines.
	Insecure bool
}

// DefaultListen is etcd's port, on loopback.
const DefaultListen = "127.0.0.1:2379"

// NewConfig returns the defaults.
func NewConfig(store string) Config {
	return Config{
		Node: node.NewConfig(store), Listen: DefaultListen,
		Cluster: cluster.Config{Heartbeat: node.DefaultHeartbeat, MaxOffset: node.DefaultMaxOffset},
	}
}

// A Server is a node that is running.
type Server struct {
	*cluster.Member
	// Listening is the listener's own address.
	Listening string

	door           *peer.Door
	peers, clients *grpc.Server
	web            *http.Server
	serving        errgroup.Group
}

// listen also settles the address that others are told.
func (c *Config) listen() (net.Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", c.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w: listen on %q: %w", node.ErrConfig, c.Listen, err)
	}
	if !address.IP.IsLoopback() && !c.Insecure && (c.TLS == nil || c.TLS.ClientAuth != tls.RequireAndVerifyClientCert) {
		return nil, fmt.Errorf("%w: anyone who can reach %s could read and write the database: "+
			"require certificates with --client-cert-auth, or allow it with --insecure", node.ErrConfig, c.Listen)
	}
	host, _, _ := net.SplitHostPort(c.Listen) // it has been resolved
	if c.Cluster.Address != "" {
		if host, port, err := net.SplitHostPort(c.Cluster.Address); err != nil || host == "" || port == "" {
			return nil, fmt.Errorf("%w: the address to advertise, %q, is not HOST:PORT", node.ErrConfig, c.Cluster.Address)
		}
	} else if address.IP == nil || address.IP.IsUnspecified() {
		if host, err = os.Hostname(); err != nil {
			return nil, fmt.Errorf("%w: give an address to advertise: %w", node.ErrConfig, err)
		}
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, err
	}
	if _, port, _ := net.SplitHostPort(listener.Addr().String()); c.Cluster.Address == "" {
		c.Cluster.Address = net.JoinHostPort(host, port)
	}
	return netutil.LimitListener(listener, maxConnections), nil
}

// countRequests has the store count them, and returns the counter.
func countRequests(config *node.Config) prometheus.Collector {
	requests := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "picket_bucket_requests_total", Help: "Requests to the bucket, by kind.",
	}, []string{"kind"})
	inner := config.WrapBucket
	config.WrapBucket = func(b bucket.Bucket) bucket.Bucket {
		if inner != nil {
			b = inner(b)
		}
		return bucket.NewFaulty(b, func(r bucket.Request) bucket.Fault {
			requests.WithLabelValues(string(r.Kind)).Inc()
			return bucket.Fault{}
		})
	}
	return requests
}

// Start returns once the node has been let into the cluster. It may not be ready yet.
func Start(ctx context.Context, config Config) (*Server, error) {
	if err := config.Cluster.Validate(config.Node); err != nil {
		return nil, err
	}
	listener, err := config.listen()
	if err != nil {
		return nil, err
	}
	requests := countRequests(&config.Node)
	store, err := node.OpenStore(ctx, config.Node)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	identity, err := store.Identity(ctx)
	if err != nil {
		return nil, errors.Join(store.Named(err), store.Close(), listener.Close())
	}

	s := &Server{Member: cluster.New(store, peer.NewClient(identity), config.Cluster), Listening: listener.Addr().String()}
	s.Metrics.MustRegister(requests, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.serve(peer.OpenDoor(listener, identity, config.TLS, s.Logger))
	if err := s.Start(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) serve(door *peer.Door) {
	s.door, s.peers, s.clients = door, grpc.NewServer(peer.ServerOptions()...), grpc.NewServer(peer.ServerOptions()...)
	peer.Register(s.peers, wire.Handler(s.ServePeer))
	peer.Register(s.clients, wire.Handler(s.ServeClient))
	s.web = &http.Server{
		Handler: s.routes(), ReadHeaderTimeout: httpTimeout, IdleTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(s.Logger.Handler(), slog.LevelInfo),
	}
	for queue, serve := range map[net.Listener]func(net.Listener) error{door.Peers: s.peers.Serve, door.GRPC: s.clients.Serve, door.HTTP: s.web.Serve} {
		s.serving.Go(func() error {
			if err := serve(queue); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, grpc.ErrServerStopped) {
				return err
			}
			return nil
		})
	}
}

// Close hands the cells over before it stops listening.
func (s *Server) Close() error {
	err := errors.Join(s.Member.Close(), s.door.Close(), s.web.Close())
	s.peers.Stop()
	s.clients.Stop()
	return errors.Join(err, s.serving.Wait())
}
