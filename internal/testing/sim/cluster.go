package sim

import (
	"context"
	"errors"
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
	"github.com/picketdb/picket/internal/testing/rig"
)

// A Cluster is machines that share a bucket and a network, inside a synctest bubble.
type Cluster struct {
	World    *rig.World
	Machines []*Machine
	// Quorum is for each node that starts.
	Quorum  replica.Quorum
	network *network
	dice    *dice
	// observer, if there is one, sees each node's requests to the bucket before they are sent.
	observer atomic.Pointer[func(*Machine, fault.Request)]
	hangs    sync.Map // of *hang

	ctx        context.Context
	end        context.CancelFunc
	background sync.WaitGroup
	clients    sync.Map // of *picket.DB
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
		c.hangs.Store(&hang{layout.Cells.Holding([]byte(key)).Folder() + "log/", hanging.Done()}, nil)
	}
	return resume
}

// NewCluster has no machines yet. The caller calls Close.
func NewCluster(ctx context.Context, seed uint64, borders []string) *Cluster {
	c := &Cluster{World: rig.NewWorld(ctx, borders), dice: newDice(seed, 0)}
	c.ctx, c.end = context.WithCancel(ctx)
	c.network = &network{cluster: c, listening: map[string]*process{}, cut: map[[2]string]bool{}}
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
	options = append(options, func(config *node.Config) { config.Network = port{c.network, name, nil} })
	db, err := picket.Dial(ctx, strings.Join(endpoints, ","), options...)
	if err == nil {
		c.clients.Store(db, nil)
	}
	return db, err
}

// Close returns once all that the cluster started has ended.
func (c *Cluster) Close() {
	for db := range c.clients.Range {
		_ = db.(*picket.DB).Close() // a client's Close reports only its network's
	}
	c.end()
	for _, m := range c.Machines {
		m.Halt()
	}
	c.background.Wait()
}

func (c *Cluster) later(d time.Duration, f func()) {
	c.background.Go(func() {
		if wait.Sleep(c.ctx, d) == nil {
			f()
		}
	})
}

// StopAll sends every node SIGTERM at once, for good, and waits for them.
func (c *Cluster) StopAll() {
	var stopping []<-chan struct{}
	for _, m := range c.Machines {
		m.halted.Store(true)
		stopping = append(stopping, m.Stop())
	}
	for _, gone := range stopping {
		<-gone
	}
}
