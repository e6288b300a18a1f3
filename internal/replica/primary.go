package replica

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/wal"
)

// A Writer is the cell that a Primary works for.
type Writer struct {
	Cell       uint64
	Term       *wal.Term
	Generation uint64
	// Stored is where the log in the bucket ends at the start.
	Stored hlc.Timestamp
	// Flush returns once the bucket has every batch that was acknowledged before the call.
	Flush func(context.Context) error
	// OnSynced is called when Synced may have changed, and OnResume when Check may succeed again. Neither may block.
	OnSynced, OnResume func()
}

// A Primary keeps one cell in the best view that the live nodes allow, or in none.
// A nil Primary is that of a cell with no replicas.
type Primary struct {
	Writer
	node   *Node
	logger *slog.Logger
	life   context.Context
	end    context.CancelFunc

	// binding is the view whose grants the cell needs, for as long as the manifest may have it.
	binding atomic.Pointer[view]
	lapsed  atomic.Bool

	mu     sync.Mutex // guards what follows
	acting *view      // its members acknowledge batches
	stored hlc.Timestamp
	tail   tail
}

// Lead returns nil for a node that has no replicas. The caller calls Run, and then Close.
func (n *Node) Lead(w Writer) *Primary {
	if n == nil || n.Replicas <= 1 {
		return nil
	}
	p := &Primary{Writer: w, node: n, logger: n.Logger.With("cell", w.Cell), stored: w.Stored}
	p.life, p.end = context.WithCancel(n.life)
	return p
}

// Add takes the cell's next batch, whose records the caller leaves unchanged.
func (p *Primary) Add(last hlc.Timestamp, records []byte) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tail = append(p.tail, Batch{max(p.stored, p.tail.last()), last, records}); p.acting != nil {
		for _, s := range p.acting.seats {
			s.more.Raise()
		}
	}
}

// Trim notes that the bucket has the log up to t, with no gap.
func (p *Primary) Trim(t hlc.Timestamp) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stored = t
	p.tail.trim(t)
}

// Synced returns how far a write quorum has the log, or 0 while the bucket acknowledges commits.
func (p *Primary) Synced() hlc.Timestamp {
	if p == nil {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.acting == nil {
		return 0
	}
	return quorum(p.acting, func(s *seat) hlc.Timestamp { return s.synced })
}

// View returns the one whose members acknowledge commits, or nil while the bucket does.
func (p *Primary) View() *wal.View {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.acting == nil {
		return nil
	}
	return &p.acting.View
}

// ErrLapsed reports that a primary must not serve for now. It will again, or its cell will stop.
var ErrLapsed = errors.New("too few of its replicas have renewed its read lease")

// Check returns nil if the cell may use timestamp t at this moment, which the clock has reached.
func (p *Primary) Check(t hlc.Timestamp) error {
	if p == nil || p.covers(t) {
		return nil
	}
	// It looks again once the flag is up, or a grant in between would wake no one.
	if p.lapsed.Store(true); p.covers(t) {
		return nil
	}
	if v := p.binding.Load(); v != nil {
		for _, s := range v.seats {
			s.hurry.Raise()
		}
	}
	return ErrLapsed
}

func (p *Primary) covers(t hlc.Timestamp) bool {
	v := p.binding.Load()
	if v == nil {
		return true
	}
	granted := v.granted.Load()
	return t <= granted.ceiling && p.node.Clock.Monotonic() < granted.until
}

func (p *Primary) resume() {
	if p.lapsed.Load() && p.covers(p.node.Clock.Last()) && p.lapsed.Swap(false) {
		p.OnResume()
	}
}

// Run changes views until serving ends, or a request to the bucket fails. Those run under io, and the
// cell must stop if one fails: the manifest may then have either view.
func (p *Primary) Run(serving, io context.Context) error {
	for number := uint64(1); serving.Err() == nil; {
		changed, members := p.node.changed.Next(), p.node.candidates(p.Cell)
		if len(members) < p.node.write() {
			_ = wait.For(serving, changed) // the loop looks at the context
			continue
		}
		id, began := wal.ViewID{Epoch: p.Term.Manifest().Epoch, Number: number}, time.Now()
		number++
		v := p.startView(wal.View{ID: id, Generation: p.Generation, Members: members, WriteQuorum: p.node.write(), Reported: true})
		if err := v.awaitGrants(serving); err != nil {
			p.logger.Debug("a view did not form", "view", id, "why", err)
		} else if err := p.hold(serving, io, v); err != nil || serving.Err() != nil {
			return err
		}
		failed := v.sound.Err() != nil
		if v.drop(); failed {
			_ = wait.Sleep(serving, restTime/4-time.Since(began))
		}
	}
	return nil
}

// hold installs a view, and leaves it when a member fails or there could be more. If serving ends, the view stays.
func (p *Primary) hold(serving, io context.Context, v *view) error {
	p.binding.Store(v)
	v.Floor = p.node.Clock.Now()
	if err := p.Term.SetView(io, &v.View); err != nil {
		return err
	}
	p.setActing(v)
	for _, s := range v.seats {
		p.node.tasks.Go(s.feed)
	}
	p.logger.Info("replicas acknowledge commits", "view", v.ID, "members", Names(v.Members), "write_quorum", v.WriteQuorum)

	why := p.awaitChange(serving, v)
	if p.setActing(nil); serving.Err() != nil {
		return nil //nolint:nilerr // the view stays for a successor
	}
	p.logger.Info("the bucket acknowledges commits", "why", why)
	// The old members may be the only others to hold what has been acknowledged.
	if err := p.Flush(io); err != nil {
		return err
	}
	if err := p.Term.SetView(io, nil); err != nil {
		return err
	}
	p.binding.Store(nil)
	p.resume()
	return nil
}

func (p *Primary) setActing(v *view) {
	p.mu.Lock()
	p.acting = v
	p.mu.Unlock()
	p.OnSynced()
}

func (p *Primary) awaitChange(serving context.Context, v *view) error {
	for {
		changed := p.node.changed.Next()
		if len(p.node.candidates(p.Cell)) > len(v.Members) {
			return errors.New("there is room for another replica")
		}
		select {
		case <-changed:
		case <-v.sound.Done():
			return context.Cause(v.sound)
		case <-serving.Done():
			return nil
		}
	}
}

// Close ends the beats. If the manifest still has the view, a backup then takes over.
func (p *Primary) Close() {
	if p != nil {
		p.end()
	}
}

// Names returns the members' nodes.
func Names(members []wal.Member) (names []string) {
	for _, m := range members {
		names = append(names, m.Node)
	}
	return names
}
