package sim

import (
	"context"
	"errors"
	"strings"
	"sync"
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
	"github.com/picketdb/picket/internal/replica"
)

// Settings are those of one start of a node.
type Settings struct {
	Node    node.Config
	Cluster cluster.Config
}

// A Machine runs one node at a time.
type Machine struct {
	Name  string
	Clock *Clock
	// Tune, if set, changes the settings of each start.
	Tune func(*Settings)

	cluster   *Cluster
	failures  atomic.Int64 // the percentage of its bucket requests that fail
	slowLogs  atomic.Bool  // some of its PUTs to a log take seconds
	halted    atomic.Bool
	intercept atomic.Pointer[func(fault.Request)]

	mu      sync.Mutex
	running *process
	dead    map[string]hlc.Timestamp // the short ceilings on its disk
	disk    *disk
	resumed chan struct{} // nil unless it is paused
}

// Add returns a machine that is not running.
func (c *Cluster) Add(name string) *Machine {
	m := &Machine{Name: name, Clock: newClock(), cluster: c, disk: c.newDisk(), dead: map[string]hlc.Timestamp{}}
	c.Machines = append(c.Machines, m)
	return m
}

// Address is where its node listens.
func (m *Machine) Address() string { return m.Name + ":2379" }

// A process is one run of a node. A crash cuts it off from everything, which is all that others can know of one.
type process struct {
	machine *Machine
	member  atomic.Pointer[cluster.Member]
	etcd    *etcdapi.API // set before member
	bucket  *fault.Injector
	life    context.Context
	die     context.CancelCauseFunc
	stop    wait.Signal
	gone    chan struct{}
	lagging atomic.Bool   // many of its decisions and confirmations take seconds
	covered hlc.Timestamp // under the machine's mu
}

var errCrashed = errors.New("the process has crashed")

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

func (p *process) plan(r fault.Request) fault.Fault {
	if observe := p.machine.cluster.observer.Load(); observe != nil && p.life.Err() == nil {
		(*observe)(p.machine, r)
	}
	p.machine.awake()
	if intercept := p.machine.intercept.Load(); intercept != nil && p.life.Err() == nil {
		(*intercept)(r)
	}
	for held := range p.machine.cluster.hangs.Range {
		if h := held.(*hang); r.Kind == bucket.KindPut && strings.HasPrefix(r.Key, h.prefix) {
			_ = wait.For(p.life, h.over) // a process that has died sends nothing
		}
	}
	d := p.machine.cluster.dice
	verdict := fault.Fault{Delay: d.between(2*time.Millisecond, 20*time.Millisecond)}
	if p.machine.slowLogs.Load() && r.Kind == bucket.KindPut && strings.Contains(r.Key, "/log/") && d.percent(30) {
		verdict.Delay = d.between(0, 2*time.Second)
	}
	switch failures := int(p.machine.failures.Load()); {
	case p.life.Err() != nil, failures == 100:
		verdict.Fate = fault.NeverSend
	case d.percent(failures):
		verdict.Fate = fault.NeverSend + fault.Fate(d.below(3))
		p.machine.cluster.later(d.between(time.Second, 10*time.Second), func() {
			_ = p.bucket.Land(context.Background()) // a bucket in memory does not fail
		})
	}
	return verdict
}

// Start runs a node, and returns once it has joined or been refused.
func (m *Machine) Start() error {
	p := &process{machine: m, stop: wait.NewSignal(), gone: make(chan struct{})}
	p.life, p.die = context.WithCancelCause(m.cluster.ctx)
	base := m.cluster.World.Process(m.Name, picket.WithLease(2*time.Second))
	p.bucket = base.Injector
	p.bucket.SetPlan(p.plan)
	settings := Settings{base.Config, cluster.Config{Address: m.Address(), Heartbeat: time.Second, MaxOffset: node.DefaultMaxOffset}}
	m.mu.Lock()
	m.running, m.disk = p, m.disk.restart(100)
	settings.Cluster.Quorum, settings.Cluster.Replica = m.cluster.Quorum, replica.Folder{FS: m.disk, Dir: replicaDir}
	m.mu.Unlock()
	if settings.Node.Clock, settings.Node.Machine = m.Clock, p; m.Tune != nil {
		m.Tune(&settings)
	}

	started := make(chan error, 1)
	m.cluster.background.Go(func() {
		defer close(p.gone)
		defer p.die(errCrashed)
		var member *cluster.Member
		store, err := node.OpenStore(p.life, settings.Node)
		if err == nil {
			member, err = cluster.New(store, port{m.cluster.network, m.Name, p}, settings.Cluster)
		}
		if err != nil {
			started <- err
			return
		}
		p.etcd = etcdapi.New(member, etcdapi.Config{ProgressInterval: 5 * time.Second})
		p.member.Store(member)
		m.cluster.network.listen(p)
		err = member.Start(p.life)
		if started <- err; err == nil {
			_ = wait.For(p.life, p.stop) // either ends it
		}
		_ = member.Close() // it may have been cut off on purpose
	})
	return <-started
}

// Supervise starts a node, and another whenever one has ended, until Halt.
func (m *Machine) Supervise() {
	m.cluster.background.Go(func() {
		for !m.halted.Load() {
			_ = m.Start() // one that is refused ends, and is started again
			<-m.process().life.Done()
			if wait.Sleep(m.cluster.ctx, m.cluster.dice.between(100*time.Millisecond, 8*time.Second)>>m.cluster.dice.below(4)) != nil {
				return
			}
		}
	})
}

func (m *Machine) process() *process {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.running
}

// Member returns the node that is running, or nil.
func (m *Machine) Member() *cluster.Member {
	if p := m.process(); p != nil && p.life.Err() == nil {
		return p.member.Load()
	}
	return nil
}

// within runs a client's request inside the node. The client stays with it whatever happens to it.
func (m *Machine) within(ctx context.Context, fn func(context.Context, *process) error) error {
	m.awake()
	p := m.process()
	if p == nil || p.life.Err() != nil || p.member.Load() == nil {
		return errCrashed
	}
	ctx, done, err := p.member.Load().BeginClient(ctx)
	if err != nil {
		return err
	}
	defer done()
	err = fn(ctx, p)
	if m.awake(); p.life.Err() != nil {
		return errCrashed
	}
	return err
}

// Stop is SIGTERM. The channel is closed when the process has ended.
func (m *Machine) Stop() <-chan struct{} {
	p := m.process()
	p.stop.Raise()
	return p.gone
}

// Crash is a power cut, which tears what was not synced. With its disk kept, the next start can prove this one dead.
func (m *Machine) Crash(keepDisk bool) {
	defer m.Resume()
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.running; p != nil {
		p.die(errCrashed)
		if member := p.member.Load(); member != nil {
			m.dead[member.Holder.ID] = p.covered
		}
	}
	if m.disk = m.disk.restart(m.cluster.dice.below(101)); !keepDisk {
		clear(m.dead)
		m.disk = m.cluster.newDisk()
	}
}

// Halt crashes the machine for good.
func (m *Machine) Halt() {
	m.halted.Store(true)
	m.Crash(false)
}

// Pause holds up all that goes in or out, until Resume. Goroutines cannot be
// stopped from outside, so the node's timers still fire.
func (m *Machine) Pause() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.resumed == nil {
		m.resumed = make(chan struct{})
	}
}

// Resume ends a Pause.
func (m *Machine) Resume() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.resumed != nil {
		close(m.resumed)
		m.resumed = nil
	}
}

func (m *Machine) awake() {
	m.mu.Lock()
	resumed := m.resumed
	m.mu.Unlock()
	if resumed != nil {
		<-resumed
	}
}

// FailBucket has that percentage of its requests fail, in each of the three ways. With 100, none arrives.
func (m *Machine) FailBucket(percent int) { m.failures.Store(int64(percent)) }

// Intercept has fn, which may block, see each bucket request before it is sent. It replaces the last.
func (m *Machine) Intercept(fn func(fault.Request)) { m.intercept.Store(&fn) }
