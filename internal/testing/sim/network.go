package sim

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
)

// A network carries real messages. It loses, delays and repeats them, which is more than TCP would.
// With sockets set it carries bytes instead, as TCP does, and the real transport runs on it.
type network struct {
	cluster *Cluster
	sockets bool
	mishaps atomic.Int64                // the percentage of calls that have one
	calls   [peer.Beat + 1]atomic.Int64 // in progress, by class

	mu        sync.Mutex
	listening map[string]*process
	cut       map[[2]string]bool // by the names of sender and receiver
	unlisted  map[string]bool    // by address
}

// connect returns a sender's way to the nodes. A client has no process.
func (n *network) connect(name string, p *process) peer.Network {
	from := port{n, name, p, new(sync.Map)}
	if !n.sockets {
		return from
	}
	client := peer.NewClient(nil)
	client.Dial = from.dial
	return client
}

func (n *network) listen(p *process) (stop func()) {
	stop = nothing
	if n.sockets {
		stop = p.serveSockets()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listening[p.machine.Address()] = p
	return stop
}

func (n *network) listener(address string) *process {
	n.mu.Lock()
	defer n.mu.Unlock()
	if p := n.listening[address]; p != nil && p.life.Err() == nil && !n.unlisted[address] {
		return p
	}
	return nil
}

// Cut drops, or stops dropping, all that goes one way.
func (c *Cluster) Cut(from, to string, cut bool) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.network.cut[[2]string{from, to}] = cut
}

// Unlist has a machine's address lead nowhere. It can still call others, and hear their replies.
func (c *Cluster) Unlist(m *Machine) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.network.unlisted[m.Address()] = true
}

// Waiting returns how many calls of a class are in progress.
func (c *Cluster) Waiting(class peer.Class) int64 { return c.network.calls[class].Load() }

// cross takes the time of one trip, and reports whether the message got there.
func (n *network) cross(from, to string) bool {
	time.Sleep(n.cluster.dice.between(100*time.Microsecond, 2*time.Millisecond))
	return !n.isCut(from, to)
}

func (n *network) isCut(from, to string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.cut[[2]string{from, to}]
}

// A port is one sender's peer.Network. A client has no process.
type port struct {
	*network
	name    string
	process *process
	hangUps *sync.Map // a *wait.Broadcast for each address
}

func (p port) hangUp(address string) *wait.Broadcast {
	b, _ := p.hangUps.LoadOrStore(address, new(wait.Broadcast))
	return b.(*wait.Broadcast)
}

func (p port) HangUp(address string) { p.hangUp(address).Wake() }

func (port) Close() error { return nil }

var errBroken = errors.New("the connection broke")

type mishap int

const (
	none mishap = iota
	requestLost
	replyLost
	late
	repeated
)

func (p port) Call(ctx context.Context, address string, class peer.Class, request []byte) ([]byte, error) {
	if p.process != nil {
		p.process.machine.awake()
		defer p.process.machine.awake()
	}
	server, d := p.listener(address), p.cluster.dice
	if server == nil || !p.mayCall(server) || ctx.Err() != nil || p.process != nil && p.process.life.Err() != nil {
		return nil, fmt.Errorf("%w to %s", peer.ErrNotSent, address)
	}
	p.calls[class].Add(1)
	defer p.calls[class].Add(-1)
	fate, lag := none, d.between(0, 12*time.Second)>>d.below(8)
	if p.process != nil && p.process.lagging.Load() && (class == peer.Urgent || class == peer.Delivery) && d.percent(60) {
		fate, lag = late, d.between(2*time.Second, 8*time.Second)
	} else if d.percent(int(p.mishaps.Load())) {
		fate = requestLost + mishap(d.below(4))
	}
	if fate == late || fate == repeated {
		p.cluster.later(lag, func() {
			ctx, cancel := context.WithTimeout(p.cluster.ctx, 5*time.Second)
			defer cancel()
			p.deliver(ctx, p.listener(address), request)
		})
	}

	replies := make(chan []byte, 1)
	serving, hangUp := context.WithCancel(wait.Plain(ctx))
	defer hangUp()
	var lost atomic.Bool
	p.cluster.spawn(func() {
		if fate != requestLost && fate != late {
			if reply, ok := p.deliver(serving, server, request); ok && p.cross(server.machine.Name, p.name) && fate != replyLost {
				replies <- reply
				return
			}
		}
		lost.Store(true)
	})
	return p.await(ctx, server, &lost, replies)
}

// mayCall is false for a client at a joined process, which lets in only its peers.
func (p port) mayCall(server *process) bool { return p.process != nil || !server.machine.joins }

// await gives up as the real transport does: at once on a process that has died, and after a silence on one that does not answer.
func (p port) await(ctx context.Context, server *process, lost *atomic.Bool, replies <-chan []byte) ([]byte, error) {
	hungUp := p.hangUp(server.machine.Address()).Next()
	for silence := p.cluster.dice.between(0, peer.Silence); ; silence = peer.Silence {
		select {
		case reply := <-replies:
			return reply, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-hungUp:
			return nil, errBroken
		case <-server.life.Done():
			return nil, errBroken
		case <-time.After(silence):
		}
		if lost.Load() || !p.answers(server) {
			return nil, errBroken
		}
	}
}

func (p port) answers(server *process) bool {
	server.machine.mu.Lock()
	paused := server.machine.resumed != nil
	server.machine.mu.Unlock()
	return !paused && p.cross(p.name, server.machine.Name) && p.cross(server.machine.Name, p.name)
}

func (p port) deliver(ctx context.Context, server *process, request []byte) (reply []byte, ok bool) {
	if server == nil || !p.cross(p.name, server.machine.Name) {
		return nil, false
	}
	server.machine.awake()
	if server.life.Err() != nil {
		return nil, false
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(server.life, cancel)()
	serve := server.member.Load().ServePeer
	if p.process == nil {
		serve = server.member.Load().ServeClient
	}
	defer server.owner.Enter()()
	reply = wire.Handler(serve)(ctx, request)
	server.machine.awake()
	return reply, server.life.Err() == nil
}
