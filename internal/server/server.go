// Package server puts a member of a cluster on the network.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/picketdb/picket/internal/api/bolt"
	"github.com/picketdb/picket/internal/api/etcdapi"
	"github.com/picketdb/picket/internal/api/monitor"
	"github.com/picketdb/picket/internal/api/statuspage"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/cluster/journal"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/transport/budget"
	"github.com/picketdb/picket/internal/transport/grpcstream"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
)

const (
	maxConnections           = 16_384
	maxMonitoringConnections = 256
	httpTimeout              = 10 * time.Second
	minProgressInterval      = 100 * time.Millisecond
	gatewayBuffer            = 64 << 10
)

// Config is all of a node's settings.
type Config struct {
	Node node.Config
	// Cluster's Address follows from Listen if it is empty.
	Cluster cluster.Config
	Listen  string
	// BoltListen is empty for a node that serves no Bolt.
	BoltListen string
	// TLS is for clients, who connect in plain text if it is nil.
	TLS *tls.Config
	// Insecure lets clients that are not authenticated connect from other machines.
	Insecure bool
	// MetricsURLs are further ports, for health and metrics alone.
	MetricsURLs []string
	// ProgressInterval is for the watches of etcd's clients.
	ProgressInterval time.Duration
}

// DefaultListen is etcd's port, on loopback.
const DefaultListen = "127.0.0.1:2379"

// NewConfig returns the defaults.
func NewConfig(store string) Config {
	return Config{
		Node: node.NewConfig(store), Listen: DefaultListen, ProgressInterval: etcdapi.DefaultProgressInterval,
		Cluster: cluster.Config{Heartbeat: node.DefaultHeartbeat, MaxOffset: node.DefaultMaxOffset, Splitting: cluster.DefaultSplitting},
	}
}

// A Server is a node that is running.
type Server struct {
	*cluster.Member
	// Listening is the listener's own address, and BoltListening that of Bolt's, if there is one.
	Listening, BoltListening string

	portMux         *peer.Mux
	peers, clients  *grpc.Server
	web, monitoring *http.Server
	gateway         *grpc.ClientConn
	bolt            *bolt.Door // may be nil
	monitor         *monitor.Monitor
	// watching keeps the metrics up.
	watching *wait.Scope
	serving  errgroup.Group
}

// guard sees to it that strangers who reach the node at an address cannot use the database, unless the operator allows that.
func (c *Config) guard(listen string, address net.IP) error {
	if address.IsLoopback() || c.Insecure {
		return nil
	}
	if c.TLS == nil {
		return fmt.Errorf("%w: anyone who can reach %s could read and write the database, or overhear a password: "+
			"serve TLS with --cert-file and --key-file, or allow it with --insecure", kv.ErrConfig, listen)
	}
	c.Cluster.LocalUntilLogins = c.TLS.ClientAuth != tls.RequireAndVerifyClientCert
	return nil
}

// listen also settles the address that others are told.
func (c *Config) listen() (net.Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", c.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w: listen on %q, which must be HOST:PORT: %w", kv.ErrConfig, c.Listen, err)
	}
	if err := c.guard(c.Listen, address.IP); err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(c.Listen) // it has been resolved
	if c.Cluster.Address != "" {
		if host, port, err := net.SplitHostPort(c.Cluster.Address); err != nil || host == "" || port == "" {
			return nil, fmt.Errorf("%w: the address to advertise, %q, is not HOST:PORT", kv.ErrConfig, c.Cluster.Address)
		}
	} else if address.IP == nil || address.IP.IsUnspecified() {
		if host, err = os.Hostname(); err != nil {
			return nil, fmt.Errorf("%w: give an address to advertise: %w", kv.ErrConfig, err)
		}
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, err
	}
	if c.Cluster.Address == "" {
		_, port, _ := net.SplitHostPort(listener.Addr().String()) // a TCP address has one
		c.Cluster.Address = net.JoinHostPort(host, port)
	}
	return netutil.LimitListener(listener, maxConnections), nil
}

// ports are the node's listeners, until its doors take them over.
type ports struct {
	main net.Listener
	bolt net.Listener // may be nil
}

// openPorts binds none unless the guard allows them all.
func (c *Config) openPorts() (p ports, _ error) {
	boltAddress, err := c.boltAddress()
	if err != nil {
		return p, err
	}
	p.main, err = c.listen()
	if err != nil {
		return p, err
	}
	p.bolt, err = c.listenForBolt(boltAddress)
	if err != nil {
		return p, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p ports) Close() error {
	if p.bolt == nil {
		return p.main.Close()
	}
	return errors.Join(p.main.Close(), p.bolt.Close())
}

// watchBucket has the monitor see each request to the store.
func watchBucket(config *node.Config, m *monitor.Monitor) {
	inner := config.WrapBucket
	config.WrapBucket = func(l bucket.Location, b bucket.Bucket) bucket.Bucket {
		if inner != nil {
			b = inner(l, b)
		}
		return m.WrapBucket(b)
	}
}

// Start returns once the node has been let into the cluster. It may not be ready yet.
func Start(ctx context.Context, config Config) (*Server, error) {
	if err := config.Cluster.Validate(config.Node); err != nil {
		return nil, err
	}
	if config.ProgressInterval < minProgressInterval {
		return nil, fmt.Errorf("%w: the interval of progress notifications must be at least %s", kv.ErrConfig, minProgressInterval)
	}
	monitoringPorts, err := config.monitoringPorts()
	if err != nil {
		return nil, err
	}
	listeners, err := config.openPorts()
	if err != nil {
		return nil, err
	}
	config.Cluster.Journal = new(journal.Journal)
	metrics := monitor.New(config.Cluster.Journal)
	watchBucket(&config.Node, metrics)
	metrics.WatchCertificate(config.TLS)
	store, err := node.OpenStore(ctx, config.Node)
	if err != nil {
		return nil, errors.Join(err, listeners.Close())
	}
	identity, err := store.Identity(ctx)
	if err == nil {
		config.Cluster.Secret, err = peer.Secret(ctx, store.Bucket, store.Instance)
	}
	if err != nil {
		return nil, errors.Join(store.Named(err), store.Close(), listeners.Close())
	}

	member, err := cluster.New(store, metrics.WrapNetwork(peer.NewClient(grpcstream.Open, identity)), config.Cluster)
	if err != nil {
		return nil, errors.Join(err, listeners.Close())
	}
	s := &Server{Member: member, Listening: listeners.main.Addr().String(), monitor: metrics, watching: wait.NewScope()}
	keepMetrics := metrics.Watch(member)
	s.watching.Go(func() { keepMetrics(s.watching.Context()) })
	s.portMux = peer.NewMux(listeners.main, identity, config.TLS, s.Logger)
	s.serveBolt(listeners.bolt, config)
	err = errors.Join(s.serve(ctx, config), s.serveMonitoring(monitoringPorts))
	if err == nil {
		err = s.Start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if config.Cluster.LocalUntilLogins {
		s.Logger.Info("clients need no certificate, so those on other machines are admitted only while logins are enabled")
	}
	return s, nil
}

// serve leaves the server fit to be closed, also if it fails.
func (s *Server) serve(ctx context.Context, config Config) (err error) {
	requests := budget.New(etcdapi.RequestBytes)
	etcd := etcdapi.New(s.Member, etcdapi.Config{ProgressInterval: config.ProgressInterval, TLS: config.TLS != nil, Requests: requests})
	s.peers = grpc.NewServer(grpcstream.ServerOptions()...)
	s.clients = grpc.NewServer(slices.Concat(grpcstream.ClientServerOptions(), s.monitor.ServerOptions(), etcd.ServerOptions())...)
	grpcstream.Register(s.peers, peer.NewServer(wire.Handler(s.ServePeer)))
	grpcstream.Register(s.clients, withOrigin(peer.NewServerWithin(wire.Handler(s.ServeClient), requests)))
	etcd.Register(s.clients)
	s.monitor.ListMethods(s.clients)

	mux := http.NewServeMux()
	s.addMonitoring(mux)
	page := http.NewServeMux()
	statuspage.Add(page, s.Member)
	mux.Handle("/", s.requireReader(page))
	inside := bufconn.Listen(gatewayBuffer)
	s.web = s.newWebServer(keepBrowsersOut(mux, config.TLS == nil && !config.Insecure))
	s.gateway, err = grpc.NewClient("passthrough:///gateway", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return inside.DialContext(ctx) }),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err == nil {
		err = etcdapi.AddGateway(ctx, mux, s.gateway)
	}
	s.accept(s.monitor.WrapPeers(s.portMux.Peers), s.peers.Serve)
	s.accept(s.monitor.WrapClients(s.portMux.GRPC), s.clients.Serve)
	s.accept(inside, s.clients.Serve)
	s.accept(s.portMux.HTTP, s.web.Serve)
	return err
}

// accept serves a listener's connections until Close, which returns any other reason for its end.
func (s *Server) accept(listener net.Listener, serve func(net.Listener) error) {
	s.serving.Go(func() error {
		err := serve(listener)
		if errors.Is(err, http.ErrServerClosed) || errors.Is(err, grpc.ErrServerStopped) {
			return nil
		}
		return err
	})
}

// Close hands the cells over before it stops listening.
func (s *Server) Close() error {
	s.watching.Close()
	// This tells clients to send their next requests elsewhere, while those that run finish.
	s.serving.Go(func() error { s.clients.GracefulStop(); return nil })
	// Bolt's commits need the member until they have been answered.
	err := s.closeBolt()
	err = errors.Join(err, s.Member.Close(), s.portMux.Close(), s.web.Close(), s.monitoring.Close())
	if s.gateway != nil {
		err = errors.Join(err, s.gateway.Close())
	}
	s.peers.Stop()
	s.clients.Stop()
	return errors.Join(err, s.serving.Wait())
}
