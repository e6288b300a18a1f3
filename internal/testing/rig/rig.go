// Package rig runs real nodes on one bucket in memory and on virtual time, for tests.
package rig

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/embedded"
	"github.com/picketdb/picket/internal/node"
)

// Skew brings virtual time, which starts in 2000, into the years that timestamps cover.
const Skew = 27 * 365 * 24 * time.Hour

// A World is a bucket, and the processes that use it.
type World struct {
	T      *testing.T
	Ctx    context.Context
	Memory *bucket.Memory
	// Bucket is what the processes use. It is Memory, unless UseBucket has been called.
	Bucket  bucket.Bucket
	Client  bucket.Client
	borders [][]byte
	stalls  []Stall
	// store is its URL, and others are the worlds that its processes can reach, by theirs.
	store  string
	others *sync.Map
	// OnS3 has Another name the worlds as prefixes of a bucket on S3, so that processes do not take them for directories.
	OnS3 bool
}

// NewWorld is for a test that makes its own bubble. With no T, it gives only the processes' Config.
func NewWorld(ctx context.Context, borders []string) *World {
	w := &World{Ctx: ctx, Memory: &bucket.Memory{Skew: Skew}, store: "mem://"}
	w.UseBucket(w.Memory)
	for _, border := range borders {
		w.borders = append(w.borders, []byte(border))
	}
	return w
}

// UseBucket replaces the bucket in memory. It comes before any Process.
func (w *World) UseBucket(b bucket.Bucket) { w.Bucket, w.Client = b, bucket.NewClient(b) }

// Run runs a scenario on a database that will have the given borders.
func Run(t *testing.T, borders []string, scenario func(w *World)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		// Leases renew for ever, so a scenario that is stuck would not be seen as a deadlock.
		ctx, cancel := context.WithTimeout(t.Context(), 12*time.Hour)
		defer cancel()
		w := NewWorld(ctx, borders)
		w.T = t
		defer func() {
			for _, stall := range w.stalls {
				stall.Resume()
			}
		}()
		scenario(w)
	})
}

// Another returns a world with an empty bucket, which the processes of this one can reach, and the other way round.
// Each is named by a directory that is never made, unless OnS3 is set. The first call comes before any Process.
func (w *World) Another() *World {
	if w.others == nil {
		w.others = new(sync.Map)
		w.takeName()
	}
	other := NewWorld(w.Ctx, nil)
	other.T, other.others, other.OnS3 = w.T, w.others, w.OnS3
	other.takeName()
	return other
}

func (w *World) takeName() {
	parent := "/worlds/"
	if w.OnS3 {
		parent = "s3://worlds/"
	}
	for n, taken := 1, true; taken; n++ {
		w.store = fmt.Sprint(parent, n)
		_, taken = w.others.LoadOrStore(w.store, w)
	}
}

// A namedDriver stands in for the directory that names a world. The process's injector takes all its requests.
type namedDriver struct {
	bucket.Bucket
	name string
}

func (d namedDriver) Place() (string, error) { return d.name, nil }
func (namedDriver) Close() error             { return nil }

func openNamed(_ context.Context, l bucket.Location, _ bool) (bucket.Driver, error) {
	return namedDriver{name: l.String()}, nil
}

// Store returns the world's URL.
func (w *World) Store() string { return w.store }

// A Process has its own way to the bucket, and no machine in common with any other.
type Process struct {
	*fault.Injector
	Config node.Config
	world  *World
}

// Process returns one that waits for a lease that is held.
func (w *World) Process(name string, options ...picket.Option) *Process {
	return w.ProcessOn(w.Bucket, name, options...)
}

// ProcessOn is Process for one that has a driver of its own for the world's bucket.
func (w *World) ProcessOn(b bucket.Bucket, name string, options ...picket.Option) *Process {
	p := &Process{Injector: fault.New(b, nil), Config: node.NewConfig(w.store), world: w}
	p.Config.Name, p.Config.Borders, p.Config.LeaseWait = name, w.borders, 5*time.Minute
	p.Config.Clock = hlc.NewRuntime(Skew)
	p.Config.WrapBucket = func(l bucket.Location, _ bucket.Bucket) bucket.Bucket {
		if w.others == nil {
			return p.Injector
		} else if other, ok := w.others.Load(l.String()); ok && other != w {
			return p.Toward(other.(*World).Bucket)
		}
		return p.Injector
	}
	if w.others != nil {
		p.Config.Disk, p.Config.OpenDriver = vfs.NewMem(), openNamed
	}
	for _, option := range options {
		option(&p.Config)
	}
	return p
}

// ClockOff sets a process's clock wrong by d.
func ClockOff(d time.Duration) picket.Option {
	return func(c *node.Config) { c.Clock = hlc.NewRuntime(Skew + d) }
}

// Using replaces all settings.
func Using(config node.Config) picket.Option { return func(c *node.Config) { *c = config } }

// TryDB opens the database, and closes it when the test ends.
func (p *Process) TryDB() (*picket.DB, error) {
	db, err := picket.Open(p.world.Ctx, p.Config.Store, Using(p.Config))
	if err == nil {
		p.world.T.Cleanup(func() { _ = db.Close() }) // it may have been cut off on purpose
	}
	return db, err
}

// DB is TryDB that must succeed.
func (p *Process) DB() *picket.DB {
	p.world.T.Helper()
	db, err := p.TryDB()
	require.NoError(p.world.T, err)
	return db
}

// LoadedDB is DB for a test that must not take the requests which load a cell for those of a commit.
func (p *Process) LoadedDB() *picket.DB {
	p.world.T.Helper()
	db := p.DB()
	_, err := Read(p.world.Ctx, db)
	require.NoError(p.world.T, err)
	return db
}

// TryNode is TryDB for a test that reaches into the cells, all of which it loads.
func (p *Process) TryNode() (Node, error) {
	n, err := embedded.OpenAll(p.world.Ctx, p.Config)
	if err == nil {
		p.world.T.Cleanup(func() { _ = n.Close() }) // it may have been cut off on purpose
	}
	return Node{n, p.world}, err
}

// Node is TryNode that must succeed.
func (p *Process) Node() Node {
	p.world.T.Helper()
	n, err := p.TryNode()
	require.NoError(p.world.T, err)
	return n
}

// Crash cuts the process off from the bucket for good, which is all that the bucket can know of a crash.
func (p *Process) Crash() {
	p.SetPlan(func(fault.Request) fault.Fault { return fault.Fault{Fate: fault.NeverSend} })
}

// Denied is the fault of a request that no retry mends, so that a cell stops at once and does not wait for the bucket.
var Denied = fault.Fault{Fate: fault.NeverSend, Err: bucket.Final(fault.ErrInjected)}

// A Stall holds requests up.
type Stall struct {
	// Reached is closed when the first is held.
	Reached chan struct{}
	Resume  func()
}

// Hold holds up the requests that match, and lets the others by.
func (p *Process) Hold(match func(fault.Request) bool) Stall {
	return p.HoldAfter(func(r fault.Request) (bool, fault.Fault) { return match(r), fault.Fault{} })
}

// Freeze holds up every request from the first that matches.
func (p *Process) Freeze(match func(fault.Request) bool) Stall {
	frozen := false
	return p.Hold(func(r fault.Request) bool {
		frozen = frozen || match(r)
		return frozen
	})
}

// HoldAfter asks plan, for one request at a time, whether to hold it up and what then becomes of it.
func (p *Process) HoldAfter(plan func(fault.Request) (hold bool, verdict fault.Fault)) Stall {
	var mu sync.Mutex
	resumed := make(chan struct{})
	stall := Stall{Reached: make(chan struct{}), Resume: sync.OnceFunc(func() { close(resumed) })}
	reach := sync.OnceFunc(func() { close(stall.Reached) })
	p.world.stalls = append(p.world.stalls, stall)
	p.SetPlan(func(r fault.Request) fault.Fault {
		mu.Lock()
		hold, verdict := plan(r)
		mu.Unlock()
		if hold {
			reach()
			<-resumed
		}
		return verdict
	})
	return stall
}

// Go runs fn in the background.
func Go[T any](fn func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- fn() }()
	return result
}

// Pending reports whether result is still to come, once everything that can run has.
func Pending[T any](result <-chan T) bool {
	synctest.Wait()
	return len(result) == 0
}
