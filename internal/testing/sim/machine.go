package sim

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/testing/replay"
)

// Settings are those of one start of a node.
type Settings struct {
	Node    node.Config
	Cluster cluster.Config
}

// A Machine runs one process at a time.
type Machine struct {
	Name  string
	Clock *Clock
	// Tune, if set, changes the settings of each start.
	Tune func(*Settings)

	cluster   *Cluster
	app       bool                                     // it embeds the database, and is no node
	joins     bool                                     // the application joins the cluster, and does not take the database for itself
	failures  atomic.Int64                             // the percentage of its bucket requests that fail
	slowLogs  atomic.Bool                              // some of its PUTs to a log take seconds
	refused   atomic.Pointer[func(fault.Request) bool] // the requests that all fail
	halted    atomic.Bool
	cacheFull atomic.Bool
	intercept atomic.Pointer[func(fault.Request)]

	mu      sync.Mutex
	running *process
	dead    map[string]hlc.Timestamp // the short ceilings on its disk
	disk    *disk
	resumed chan struct{} // nil unless it is paused
	frozen  *process      // the one that was running then
}

// Add returns a machine for a node, which is not running.
func (c *Cluster) Add(name string) *Machine {
	m := c.newMachine(name)
	c.Machines = append(c.Machines, m)
	return m
}

// addApp is Add for an application that embeds the database.
func (c *Cluster) addApp(name string) *Machine {
	m := c.newMachine(name)
	m.app = true
	c.apps = append(c.apps, m)
	return m
}

// AddJoiner is Add for an application that joins the cluster.
func (c *Cluster) AddJoiner(name string) *Machine {
	m := c.addApp(name)
	m.joins = true
	return m
}

func (c *Cluster) newMachine(name string) *Machine {
	return &Machine{Name: name, Clock: newClock(), cluster: c, disk: c.newDisk(), dead: map[string]hlc.Timestamp{}}
}

// Address is where its node listens.
func (m *Machine) Address() string { return m.Name + ":2379" }

// Start runs a node, and returns once it has joined or been refused.
func (m *Machine) Start() error {
	c := m.cluster
	p := &process{machine: m, owner: replay.Owner(c.processes.Add(1)), stop: wait.NewSignal(), gone: make(chan struct{})}
	p.life, p.die = context.WithCancelCause(c.ctx)
	base := c.World.ProcessOn(c.bucketFor(p), m.Name, picket.WithLease(2*time.Second))
	p.bucket = base.Injector
	p.bucket.SetPlan(p.plan)
	settings := Settings{base.Config, cluster.Config{Address: m.Address(), Heartbeat: time.Second, MaxOffset: node.DefaultMaxOffset}}
	settings.Node.Clock, settings.Node.Machine = m.Clock, p
	m.mu.Lock()
	m.running, m.disk = p, m.disk.restart(100)
	settings.Cluster.Quorum, settings.Cluster.Replica = c.Quorum, replica.Folder{FS: m.disk, Dir: replicaDir}
	m.mu.Unlock()
	if m.Tune != nil {
		m.Tune(&settings)
	}

	started := make(chan error, 1)
	c.background.Go(func() {
		defer close(p.gone)
		defer p.die(errCrashed)
		defer p.owner.Enter()()
		if m.app {
			p.runApp(settings, started)
		} else {
			p.runNode(settings, started)
		}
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

// DB returns the database of the application that is running, or nil.
func (m *Machine) DB() *picket.DB {
	if p := m.process(); p != nil && p.life.Err() == nil {
		return p.db.Load()
	}
	return nil
}

// within runs a client's request inside the process. The client stays with it whatever happens to it.
func (m *Machine) within(ctx context.Context, fn func(context.Context, *process) error) error {
	m.awake()
	p := m.process()
	if p == nil || p.life.Err() != nil || !p.serves() {
		return errCrashed
	}
	defer p.owner.Enter()()
	if member := p.member.Load(); !m.app {
		admitted, done, err := member.BeginClient(ctx)
		if err != nil {
			return err
		}
		defer done()
		ctx = admitted
	}
	err := fn(ctx, p)
	m.awake()
	if p.life.Err() != nil {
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
	m.disk = m.disk.restart(m.cluster.dice.below(101))
	if !keepDisk {
		clear(m.dead)
		m.disk = m.cluster.newDisk()
	}
}

// Halt crashes the machine for good.
func (m *Machine) Halt() {
	m.halted.Store(true)
	m.Crash(false)
}

// Pause is SIGSTOP, until Resume. In a binary that does not replay, goroutines cannot be stopped from
// outside: there the timers still fire, and only what goes in or out is held up.
func (m *Machine) Pause() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.resumed != nil {
		return
	}
	m.resumed, m.frozen = make(chan struct{}), m.running
	if m.frozen != nil {
		m.frozen.owner.Freeze()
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
	if m.frozen != nil {
		m.frozen.owner.Thaw()
		m.frozen = nil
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
