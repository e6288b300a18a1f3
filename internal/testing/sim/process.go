package sim

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/api/etcdapi"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/testing/replay"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/transport/peer"
)

// A process is one run of a node or an application. A crash cuts it off from everything, which is all that others can know of one.
type process struct {
	machine *Machine
	owner   replay.Owner
	bucket  *fault.Injector
	// A node has member and etcd, which is set first. An application has db, and member too if it joins.
	member atomic.Pointer[cluster.Member]
	etcd   *etcdapi.API
	db     atomic.Pointer[picket.DB]
	// peers and clients are where a node listens, if the network has sockets.
	peers, clients *listener

	life    context.Context
	die     context.CancelCauseFunc
	stop    wait.Signal
	gone    chan struct{}
	lagging atomic.Bool   // many of its decisions and confirmations take seconds
	covered hlc.Timestamp // under the machine's mu
}

var errCrashed = errors.New("the process has crashed")

// runNode returns when the node has been stopped or has crashed.
func (p *process) runNode(settings Settings, started chan<- error) {
	network := p.machine.cluster.network
	var member *cluster.Member
	store, err := node.OpenStore(p.life, settings.Node)
	if err == nil {
		member, err = cluster.New(store, network.connect(p.machine.Name, p), settings.Cluster)
	}
	if err != nil {
		started <- err
		return
	}
	p.etcd = etcdapi.New(member, etcdapi.Config{ProgressInterval: 5 * time.Second})
	p.member.Store(member)
	stopListening := network.listen(p)
	defer stopListening()
	err = member.Start(p.life)
	started <- err
	if err == nil {
		_ = wait.For(p.life, p.stop) // either ends it
	}
	_ = member.Close() // it may have been cut off on purpose
}

// runApp is runNode for an application. It can be stopped while it waits for the database.
func (p *process) runApp(settings Settings, started chan<- error) {
	running, stop := context.WithCancel(p.life)
	go func() {
		_ = wait.For(p.life, p.stop) // either ends it
		stop()
	}()
	open := picket.Open
	if p.machine.joins {
		open = picket.Join
		settings.Node.Heartbeat = settings.Cluster.Heartbeat
		settings.Node.Network = &joinersPort{Network: p.machine.cluster.network.connect(p.machine.Name, p), process: p, stop: nothing}
	}
	db, err := open(running, settings.Node.Store, rig.Using(settings.Node))
	p.db.Store(db)
	started <- err
	if err == nil {
		<-running.Done()
		_ = db.Close() // it may have been cut off on purpose
	}
}

// serves reports whether the process has got far enough to take a client's request.
func (p *process) serves() bool {
	if p.machine.app {
		return p.db.Load() != nil
	}
	return p.member.Load() != nil
}

// A joinersPort implements joined.Network.
type joinersPort struct {
	peer.Network
	process *process
	stop    func()
}

func (j *joinersPort) Address() string { return j.process.machine.Address() }

func (j *joinersPort) Serve(member *cluster.Member) {
	j.process.member.Store(member)
	j.stop = j.process.machine.cluster.network.listen(j.process)
}

func (j *joinersPort) Close() error {
	defer j.stop()
	return j.Network.Close()
}

// Cover implements lease.Machine.
func (p *process) Cover(t hlc.Timestamp) error {
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	p.covered = max(p.covered, t)
	return context.Cause(p.life)
}

// Dead implements lease.Machine.
func (p *process) Dead(holder string) (hlc.Timestamp, bool) {
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	ceiling, ok := p.machine.dead[holder]
	return ceiling, ok
}

// plan decides what becomes of each of its requests to the bucket.
func (p *process) plan(r fault.Request) fault.Fault {
	p.holdUp(r)
	m, c := p.machine, p.machine.cluster
	d := c.dice
	verdict := fault.Fault{Delay: d.between(c.bucketLatency/10, c.bucketLatency)}
	if c.lateReplies && d.percent(30) {
		verdict.ReplyDelay = d.between(0, time.Second) >> (2 + d.below(8))
	}
	if m.slowLogs.Load() && r.Kind == bucket.KindPut && strings.Contains(r.Key, "/log/") && d.percent(30) {
		verdict.Delay = d.between(0, 2*time.Second)
	}
	failures := int(m.failures.Load())
	switch refused := m.refused.Load(); {
	case p.life.Err() != nil, failures == 100, refused != nil && (*refused)(r):
		verdict.Fate = fault.NeverSend
	case d.percent(failures):
		verdict.Fate = fault.NeverSend + fault.Fate(d.below(3))
		c.later(d.between(time.Second, 10*time.Second), func() {
			_ = p.bucket.Land(context.Background()) // one that fails has not landed
		})
	}
	return verdict
}

// holdUp lets the faults that wait for a request see it, and blocks for as long as they say.
func (p *process) holdUp(r fault.Request) {
	m, c := p.machine, p.machine.cluster
	if observe := c.observer.Load(); observe != nil && p.life.Err() == nil {
		(*observe)(m, r)
	}
	m.awake()
	if intercept := m.intercept.Load(); intercept != nil && p.life.Err() == nil {
		(*intercept)(r)
	}
	for _, h := range c.hanging() {
		if r.Kind == bucket.KindPut && strings.HasPrefix(r.Key, h.prefix) {
			_ = wait.For(p.life, h.over) // a process that has died sends nothing
		}
	}
}
