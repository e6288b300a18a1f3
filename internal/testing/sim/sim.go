// Package sim runs a cluster of real nodes on virtual time, under a seeded
// schedule of faults, and checks what its clients saw against the promises.
//
// A seed fixes the faults and the workload. Go's scheduler is not seeded, so a
// seed that failed once may need a few runs to fail again.
package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/testing/rig"
)

const (
	faultTime = 30 * time.Second
	// Once the faults stop, commits must resume within healTime, and settleTime later nothing may be in doubt.
	healTime, settleTime = 30 * time.Second, 30 * time.Second
)

var borders = []string{"b", "c", "d"}

// dice are safe for concurrent use.
type dice struct {
	mu     sync.Mutex
	random *rand.Rand
}

func newDice(seed, stream uint64) *dice { return &dice{random: rand.New(rand.NewPCG(seed, stream))} }

func (d *dice) below(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.random.IntN(n)
}

func (d *dice) percent(p int) bool { return d.below(100) < p }

func (d *dice) between(low, high time.Duration) time.Duration {
	return low + time.Duration(d.below(int((high-low)/time.Microsecond)+1))*time.Microsecond
}

// A simulation is one run.
type simulation struct {
	*Cluster
	seed uint64
	// badClocks lets clocks go beyond the max offset, which voids only the promise of real-time order.
	badClocks bool
	// spareDisks is how many more may be lost with no commit at risk.
	spareDisks atomic.Int64
	history    *history
	tenancies  []*tenancy
	listings   []*listing
	backups    []backup
	// undelivered is what was wrong with the delivery of the commit that met a split.
	undelivered error
	splits      int
}

// Quorums are those that the seeds take turns at. Their number is odd, so that each meets bad clocks.
var Quorums = []replica.Quorum{{Replicas: 1}, {Replicas: 3, Write: 2}, {Replicas: 3, Write: 3}, {Replicas: 1}, {Replicas: 5, Write: 3}}

// Run must be called in a synctest bubble. Every fourth seed has bad clocks. An error ends with the history.
func Run(t *testing.T, seed uint64, quorum replica.Quorum) (summary Summary, err error) {
	s := &simulation{Cluster: NewCluster(t.Context(), seed, borders), seed: seed, badClocks: seed%4 == 3, history: newHistory()}
	s.World.T, s.Quorum = t, quorum
	if summary, err = s.run(); err != nil {
		err = fmt.Errorf("seed %d: %w\n\n%s", seed, err, s.history)
	}
	return summary, err
}

func (s *simulation) startMachines(schedule *dice) {
	size, checkpoints := 2+schedule.below(3), schedule.below(3)
	grace := time.Duration(schedule.below(3)) * time.Second
	var longLease bool
	if s.replicated() {
		size, longLease = s.Quorum.Replicas+schedule.below(2), schedule.percent(50)
		s.spareDisks.Store(int64(s.Quorum.Write - 1))
	}
	for i := range size {
		m := s.Add(fmt.Sprint("n", i+1))
		m.Tune = func(c *Settings) {
			c.Node.ReaderGrace = grace
			if c.Node.CheckpointBytes = []int{1 << 10, 8 << 10, 1 << 20}[checkpoints]; longLease {
				c.Node.Lease = 8 * time.Second // it outlasts a takeover, so that only the grants stop a deposed primary
			}
		}
		s.redrawClock(m, schedule)
		m.Supervise()
	}
}

func (s *simulation) run() (Summary, error) {
	defer s.Close()
	schedule := newDice(s.seed, 1)
	var spare []*rig.World // the first comes before any process
	for range maxBackups {
		spare = append(spare, s.World.Another())
	}
	embedded := &app{stop: nothing}
	if schedule.percent(25) {
		embedded = s.startApp(schedule.percent(70))
	}
	defer embedded.stop()
	s.startMachines(schedule)

	working, stopWork := context.WithCancel(s.ctx)
	watching, stopWatching := context.WithCancel(s.ctx)
	var workers, watchers sync.WaitGroup
	defer watchers.Wait()
	defer stopWatching()
	s.startWork(working, &workers)
	s.startReader(working, &workers)
	s.startCopier(working, &workers, spare)
	s.startSplits(working, &workers)
	if !s.replicated() && !s.badClocks {
		s.startStaleCoordinator(working, &workers)
	}
	s.startCollector(working, &workers)
	watches := s.startWatches(watching, &watchers)

	s.breakThings(schedule)
	err := s.awaitProgress(embedded.run, s.dialled("healer"))
	embedded.stop()
	stopWork()
	workers.Wait()
	if err == nil {
		err = s.settle()
	}
	if err != nil {
		if strings.Contains(err.Error(), codec.ErrDamaged.Error()) { // a node passes a cell's trouble on as text
			err = fmt.Errorf("P2: %w", err)
		}
		return Summary{}, err
	}
	stopWatching()
	watchers.Wait()

	// What counts is what the bucket alone holds. With replicas, that is after a clean stop.
	if s.replicated() {
		s.StopAll()
	}
	for _, m := range s.Machines {
		m.Halt()
	}
	if err := s.checkObjects(); err != nil {
		return Summary{}, err
	}
	truth, err := s.readTruth()
	if err != nil {
		return Summary{}, fmt.Errorf("P2: the store does not open: %w", err)
	}
	summary := s.history.summary()
	summary.Splits, summary.Listings, summary.Backups = s.splits, len(s.listings), len(s.backups)
	return summary, s.check(truth, watches)
}

func (s *simulation) replicated() bool { return s.Quorum.Replicas > 1 }

// awaitProgress requires a commit in one of the ways. They try side by side, since one that has no cells
// takes its whole timeout to fail, and would leave the other too few tries to get past a conflict.
func (s *simulation) awaitProgress(ways ...runner) error {
	ctx, cancel := context.WithTimeout(s.ctx, healTime)
	defer cancel()
	var group sync.WaitGroup
	failures := make([]error, len(ways))
	for i, way := range ways {
		group.Go(func() {
			failures[i] = context.DeadlineExceeded
			for w := s.newWorker(fmt.Sprint("healer", i+1), way); failures[i] != nil && wait.Sleep(ctx, 100*time.Millisecond) == nil; {
				failures[i] = w.appendEverywhere(ctx)
			}
			cancel()
		})
	}
	group.Wait()
	if slices.Contains(failures, nil) {
		return nil
	}
	return fmt.Errorf("commits did not resume within %s of the last fault: %w", healTime, errors.Join(failures...))
}

func (s *simulation) settle() error {
	time.Sleep(settleTime)
	held := 0
	for _, m := range s.Machines {
		member := m.Member()
		if member == nil {
			return fmt.Errorf("%s has not come back", m.Name)
		} else if err := member.Healthy(s.ctx); err != nil {
			return err
		}
		for _, seat := range member.LocalCells() {
			if writer, _ := seat.Serving(); writer != nil {
				held++
				if view := writer.Replication().View; s.replicated() && (view == nil || len(view.Members) < s.Quorum.Replicas) {
					return fmt.Errorf("cell %d has not got all its replicas back", seat.Info.ID)
				}
				if unfinished, err := writer.Unfinished(s.ctx, hlc.Max); err != nil {
					return fmt.Errorf("ask cell %d what is in doubt: %w", seat.Info.ID, err)
				} else if len(unfinished) > 0 {
					return fmt.Errorf("P3: cell %d still has in doubt: %v", seat.Info.ID, unfinished)
				}
			}
		}
	}
	layout, err := catalog.ReadLayout(s.ctx, s.World.Client)
	if s.splits = len(layout.Cells) - len(borders) - 1; err == nil && held != len(layout.Cells) {
		return fmt.Errorf("P1: %d writers serve %d cells", held, len(layout.Cells))
	}
	return err
}

// readTruth opens the store in a new process, and settles each unknown outcome there.
func (s *simulation) readTruth() (t *truth, err error) {
	config := s.World.Process("auditor").Config
	db, err := picket.Open(s.ctx, config.Store, rig.Using(config))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	t = new(truth)
	if t.final, err = rig.Read(s.ctx, db); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(s.ctx, time.Second)
	defer cancel()
	for commit, err := range db.Watch(ctx, picket.Range{}, picket.AfterRevision(0)) {
		if err == nil {
			t.commits = append(t.commits, commit)
		} else if ctx.Err() == nil {
			return nil, err
		}
	}
	for _, o := range s.history.operations {
		if unknown, ok := errors.AsType[*picket.UnknownError](o.err); ok {
			o.settled, o.settledErr = db.Outcome(s.ctx, unknown.ID)
		}
	}
	return t, nil
}
