package sim

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/testing/replay"
	"github.com/picketdb/picket/internal/testing/rig"
)

// A Cluster is machines that share a bucket and a network, inside a synctest bubble.
type Cluster struct {
	World *rig.World
	// Machines are those of the nodes.
	Machines []*Machine
	// Quorum is for each node that starts.
	Quorum replica.Quorum

	apps      []*Machine
	processes atomic.Int64 // how many have been started
	network   *network
	dice      *dice
	// directory is nil if the bucket is in memory.
	directory     *directory
	bucketLatency time.Duration
	lateReplies   bool
	// observer, if there is one, sees each process's requests to the bucket before they are sent.
	observer atomic.Pointer[func(*Machine, fault.Request)]

	ctx        context.Context
	end        context.CancelFunc
	background sync.WaitGroup

	mu      sync.Mutex
	hangs   []hang
	clients []*picket.DB
}

// A hang holds up every node's PUTs under a prefix, until it is over.
type hang struct {
	prefix string
	over   <-chan struct{}
}

// hangLog holds up the PUTs to the log of a key's cell, until ctx ends or what it returns is called.
func (c *Cluster) hangLog(ctx context.Context, key string) (resume func()) {
	hanging, resume := context.WithCancel(ctx)
	if layout, err := catalog.ReadLayout(ctx, c.World.Client); err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.hangs = append(c.hangs, hang{layout.Cells.Holding([]byte(key)).Folder() + "log/", hanging.Done()})
	}
	return resume
}

func (c *Cluster) hanging() []hang {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hangs
}

// all returns the machines of nodes and applications.
func (c *Cluster) all() []*Machine { return slices.Concat(c.Machines, c.apps) }

// NewCluster has no machines yet. The caller calls Close.
func NewCluster(ctx context.Context, seed uint64, borders []string) *Cluster {
	c := &Cluster{World: rig.NewWorld(ctx, borders), dice: newDice(seed, 0), bucketLatency: 20 * time.Millisecond}
	c.ctx, c.end = context.WithCancel(ctx)
	c.network = &network{cluster: c, listening: map[string]*process{}, cut: map[[2]string]bool{}, unlisted: map[string]bool{}}
	return c
}

// StartAll adds machines and starts them, and lets the cells settle.
func (c *Cluster) StartAll(names ...string) (err error) {
	for _, name := range names {
		err = errors.Join(err, c.Add(name).Start())
	}
	time.Sleep(10 * time.Second)
	return err
}

// Dial connects a client to every machine.
func (c *Cluster) Dial(ctx context.Context, name string, options ...picket.Option) (*picket.DB, error) {
	var endpoints []string
	for _, m := range c.Machines {
		endpoints = append(endpoints, m.Address())
	}
	options = append(options, func(config *node.Config) { config.Network = c.network.connect(name, nil) })
	db, err := picket.Dial(ctx, strings.Join(endpoints, ","), options...)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.clients = append(c.clients, db)
	}
	return db, err
}

// Close returns once all that the cluster started has ended.
func (c *Cluster) Close() {
	c.mu.Lock()
	clients := c.clients
	c.mu.Unlock()
	for _, db := range clients {
		_ = db.Close() // a client's Close reports only its network's
	}
	c.end()
	for _, m := range c.all() {
		m.Halt()
	}
	c.background.Wait()
}

// spawn runs f outside every process, so that it goes on while its caller's is paused.
func (c *Cluster) spawn(f func()) {
	defer replay.Nobody.Enter()()
	c.background.Go(f)
}

func (c *Cluster) later(d time.Duration, f func()) {
	c.spawn(func() {
		if wait.Sleep(c.ctx, d) == nil {
			f()
		}
	})
}

// StopAll sends every node SIGTERM at once, for good, and waits for them.
func (c *Cluster) StopAll() { stopForGood(c.Machines) }

func stopForGood(machines []*Machine) {
	var stopping []<-chan struct{}
	for _, m := range machines {
		m.halted.Store(true)
		stopping = append(stopping, m.Stop())
	}
	for _, gone := range stopping {
		<-gone
	}
}
