package sim

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
)

// retransmission is how often TCP tries a link that is cut.
const retransmission = 200 * time.Millisecond

var errRefused, errReset = errors.New("connection refused"), errors.New("connection reset")

// serveSockets puts a node behind the real transport's servers.
func (p *process) serveSockets() (stop func()) {
	member := p.member.Load()
	p.peers, p.clients = serve(wire.Handler(member.ServePeer)), serve(wire.Handler(member.ServeClient))
	return func() {
		p.peers.stop()
		p.clients.stop()
	}
}

// A listener hands connections to one gRPC server.
type listener struct {
	*peer.Queue
	server *grpc.Server
	// open ends when the connections are to close.
	open   context.Context
	hangUp context.CancelFunc
}

func serve(handler peer.Handler) *listener {
	l := &listener{Queue: peer.NewQueue(new(net.TCPAddr)), server: grpc.NewServer(peer.ServerOptions()...)}
	l.open, l.hangUp = context.WithCancel(context.Background())
	peer.Register(l.server, handler)
	go l.server.Serve(l) //nolint:errcheck // it fails only once it has been stopped
	return l
}

// stop closes the connections in the order of their making. gRPC would go by their addresses, which does not replay.
func (l *listener) stop() {
	l.hangUp()
	time.Sleep(time.Nanosecond) // virtual time passes only when all goroutines wait, so the server is left with none
	l.server.Stop()
}

// dial connects to a node's socket for peers, or to that for clients.
func (p port) dial(ctx context.Context, address string) (net.Conn, error) {
	server := p.listener(address)
	for server != nil && (!p.cross(p.name, server.machine.Name) || !p.cross(server.machine.Name, p.name)) {
		if err := wait.Sleep(ctx, retransmission); err != nil {
			return nil, err
		}
	}
	if server == nil || !p.mayCall(server) || server.life.Err() != nil || p.process != nil && p.process.life.Err() != nil {
		return nil, errRefused
	}
	near, far := p.newSocket(), port{network: p.network, name: server.machine.Name, process: server}.newSocket()
	near.other, far.other = far, near
	l := server.peers
	if p.process == nil {
		l = server.clients
	}
	context.AfterFunc(l.open, func() { far.close(net.ErrClosed) })
	if !l.Offer(ctx, far) {
		return nil, errors.Join(errRefused, near.Close(), far.Close())
	}
	return near, nil
}

// A socket is one end of a connection. Its bytes arrive in order or not at all. It has no deadlines, which the transport does not need.
type socket struct {
	port
	other   *socket
	open    context.Context
	close   context.CancelCauseFunc
	arrived wait.Signal

	mu    sync.Mutex
	inbox []segment
}

// A segment with no data ends the stream.
type segment struct {
	data []byte
	due  time.Time
}

// newSocket returns one that closes when its process dies. The other end learns of that half the time, as after
// kill -9, and otherwise hears nothing more, as after a power cut.
func (p port) newSocket() *socket {
	life := p.cluster.ctx
	if p.process != nil {
		life = p.process.life
	}
	s := &socket{port: p, arrived: wait.NewSignal()}
	s.open, s.close = context.WithCancelCause(life)
	silent := p.cluster.dice.percent(50)
	context.AfterFunc(s.open, func() {
		if life.Err() == nil || !silent {
			s.send(nil)
		}
	})
	return s
}

func (s *socket) Write(data []byte) (int, error) {
	if s.cluster.dice.below(2000) < int(s.mishaps.Load()) {
		s.close(errReset)
	}
	if s.open.Err() != nil {
		return 0, context.Cause(s.open)
	}
	if len(data) > 0 {
		s.send(bytes.Clone(data))
	}
	return len(data), nil
}

func (s *socket) send(data []byte) {
	d := s.cluster.dice
	trip := d.between(100*time.Microsecond, 2*time.Millisecond)
	if d.below(300) < int(s.mishaps.Load()) || s.process != nil && s.process.lagging.Load() && d.percent(20) {
		trip = d.between(0, 6*time.Second) >> d.below(6)
	}
	s.other.mu.Lock()
	defer s.other.mu.Unlock()
	s.other.inbox = append(s.other.inbox, segment{data, time.Now().Add(trip)})
	s.other.arrived.Raise()
}

func (s *socket) Read(buffer []byte) (n int, err error) {
	for err == nil {
		switch due, ok := s.nextDue(); {
		case !ok:
			err = wait.For(s.open, s.arrived)
		case time.Now().Before(due):
			err = wait.Sleep(s.open, time.Until(due))
		case s.isCut(s.other.name, s.name):
			err = wait.Sleep(s.open, retransmission)
		default:
			return s.receive(buffer)
		}
	}
	return 0, err
}

func (s *socket) nextDue() (time.Time, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.inbox) == 0 {
		return time.Time{}, false
	}
	return s.inbox[0].due, true
}

func (s *socket) receive(buffer []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first := &s.inbox[0]
	if first.data == nil {
		return 0, io.EOF
	}
	n := copy(buffer, first.data)
	first.data = first.data[n:]
	if len(first.data) == 0 {
		s.inbox = s.inbox[1:]
	}
	return n, context.Cause(s.open)
}

func (s *socket) Close() error {
	s.close(net.ErrClosed)
	return nil
}

func (*socket) LocalAddr() net.Addr              { return new(net.TCPAddr) }
func (*socket) RemoteAddr() net.Addr             { return new(net.TCPAddr) }
func (*socket) SetDeadline(time.Time) error      { return nil }
func (*socket) SetReadDeadline(time.Time) error  { return nil }
func (*socket) SetWriteDeadline(time.Time) error { return nil }
