package monitor

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/picketdb/picket/internal/transport/peer"
)

type trafficMetrics struct {
	fromClients, toClients, fromPeers, toPeers, peerFailures prometheus.Counter
	roundTrips                                               prometheus.Histogram
}

// The series have no label for the peer, as etcd's do, since joined processes come and go without end.
func newTrafficMetrics(with promauto.Factory) trafficMetrics {
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: "etcd_network_" + name, Help: help})
	}
	return trafficMetrics{
		fromClients:  counter("client_grpc_received_bytes_total", "Bytes from clients, by gRPC."),
		toClients:    counter("client_grpc_sent_bytes_total", "Bytes to clients, by gRPC."),
		fromPeers:    counter("peer_received_bytes_total", "Bytes from other nodes."),
		toPeers:      counter("peer_sent_bytes_total", "Bytes to other nodes."),
		peerFailures: counter("peer_sent_failures_total", "Calls to other nodes that got no reply."),
		roundTrips: with.NewHistogram(prometheus.HistogramOpts{
			Name: "etcd_network_peer_round_trip_time_seconds", Help: "How long other nodes took to answer a beat.", Buckets: prometheus.ExponentialBuckets(0.0001, 2, 16),
		}),
	}
}

// WrapClients has the bytes of a listener's connections counted as those of clients.
func (m *Monitor) WrapClients(l net.Listener) net.Listener {
	return countedListener{l, m.traffic.fromClients, m.traffic.toClients}
}

// WrapPeers has the bytes of a listener's connections counted as those of other nodes.
func (m *Monitor) WrapPeers(l net.Listener) net.Listener {
	return countedListener{l, m.traffic.fromPeers, m.traffic.toPeers}
}

type countedListener struct {
	net.Listener
	received, sent prometheus.Counter
}

func (l countedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return countedConn{conn, l.received, l.sent}, nil
}

type countedConn struct {
	net.Conn
	received, sent prometheus.Counter
}

func (c countedConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	c.received.Add(float64(n))
	return n, err
}

func (c countedConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	c.sent.Add(float64(n))
	return n, err
}

// WrapNetwork has this node's own calls to others counted.
func (m *Monitor) WrapNetwork(network peer.Network) peer.Network {
	return countedNetwork{network, &m.traffic}
}

type countedNetwork struct {
	peer.Network
	traffic *trafficMetrics
}

func (n countedNetwork) Call(ctx context.Context, address string, class peer.Class, request []byte) ([]byte, error) {
	began := time.Now()
	reply, err := n.Network.Call(ctx, address, class, request)
	if !errors.Is(err, peer.ErrNotSent) {
		n.traffic.toPeers.Add(float64(len(request)))
	}
	n.traffic.fromPeers.Add(float64(len(reply)))
	switch {
	case err == nil && class == peer.Beat:
		n.traffic.roundTrips.Observe(time.Since(began).Seconds())
	case err != nil && ctx.Err() == nil:
		n.traffic.peerFailures.Inc()
	}
	return reply, err
}
