package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oklog/ulid/v2"
	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/base/authority"
	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/invariant"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
)

const (
	// A lease is renewed when this share of its time has passed. Later would
	// leave little time for retries, and sooner costs an idle database money.
	renewAt = 0.6

	renewPause     = 200 * time.Millisecond
	releaseTimeout = 10 * time.Second
)

var (
	errResigned = fmt.Errorf("%w: it was given up", ErrLost)
	errOverdue  = fmt.Errorf("%w: it was not renewed in time", ErrLost)
	// ErrDeposed reports that other nodes have taken this one for dead.
	ErrDeposed = fmt.Errorf("%w: other nodes have ended it, since they did not hear from this one", ErrLost)
)

// A Tenure is a node lease that this process holds, and renews until it is lost. It never comes back after that.
type Tenure struct {
	holder *Holder
	key    string
	leases *leases

	entrance entrance

	life    context.Context
	lose    context.CancelCauseFunc
	working sync.WaitGroup

	window atomic.Pointer[authority.Window]
	// grants answers for the witnesses, once there may be any.
	grants atomic.Pointer[authority.Authority]
	used   hlc.HighWater // of the timestamps that Check has allowed; kept only to assert invariants

	// due brings the next renewal forward, and written wakes after each.
	due     wait.Signal
	written wait.Broadcast

	mu        sync.Mutex
	stored    bucket.Text[NodeRecord]
	witnesses Witnesses // what each renewal writes
}

func begin(ctx context.Context, h *Holder) (*Tenure, error) {
	name := Name{ID: ulid.Make().String(), Node: h.Node, Address: h.Address, Duration: h.Duration()}
	t := &Tenure{holder: h, key: name.Key(), leases: newLeases(), due: wait.NewSignal()}
	t.entrance.turn = semaphore.NewWeighted(1)
	sent := h.Clock.Monotonic()
	t.stored.Value = NodeRecord{
		Holder: h.ID, State: Active, Duration: codec.Duration(h.Duration()), Ceiling: h.Clock.Now().Add(h.Duration()),
		Renewal: codec.Duration(h.Renewal()), Heartbeat: codec.Duration(h.Heartbeat), Bolt: h.Bolt,
	}
	version, err := bucket.SwapText(bucket.Urgent(ctx), h.Bucket, t.key, t.stored.Value, bucket.Absent)
	if err != nil {
		return nil, err
	}
	t.stored.Version = version
	t.window.Store(&authority.Window{Until: sent + h.Duration(), Ceiling: t.stored.Value.Ceiling})
	t.life, t.lose = context.WithCancelCause(context.Background())
	t.working.Go(func() { t.lose(t.keepRenewing()) })
	t.working.Go(t.settleDoubts)
	return t, nil
}

// Key is that of its node lease.
func (t *Tenure) Key() string { return t.key }

// Life ends, with the cause, when the tenure is lost.
func (t *Tenure) Life() context.Context { return t.life }

// Lose stops all that acts under the tenure, for good. Others can take its cells once it has been ended in the bucket.
func (t *Tenure) Lose(cause error) { t.lose(cause) }

// Err returns nil while the tenure lasts.
func (t *Tenure) Err() error {
	if t.life.Err() == nil && t.Left() > 0 {
		return nil
	}
	return cmp.Or(context.Cause(t.life), errOverdue)
}

// Unrenewed returns how long ago the renewal fell due. It is negative while none has.
func (t *Tenure) Unrenewed() time.Duration {
	return t.holder.Duration() - t.holder.Renewal() - t.Left()
}

// Ping returns nil if the bucket answers a request.
func (t *Tenure) Ping(ctx context.Context) error {
	_, err := ReadNode(bucket.Urgent(ctx), t.holder.Bucket, t.key)
	return err
}

// Left returns how long it lasts with no other renewal.
func (t *Tenure) Left() time.Duration { return t.window.Load().Until - t.holder.Clock.Monotonic() }

// check returns nil if the holder may use a timestamp at this moment.
func (t *Tenure) check(at hlc.Timestamp) error {
	if t.life.Err() != nil {
		return context.Cause(t.life)
	}
	if !t.window.Load().Covers(at, t.holder.Clock.Monotonic()) {
		return errOverdue
	}
	if err := t.checkGrants(at); err != nil {
		return err
	}
	if invariant.Enabled {
		t.used.Raise(at)
	}
	if t.holder.Machine == nil {
		return nil
	}
	return t.holder.Machine.Cover(at)
}

func (t *Tenure) checkGrants(at hlc.Timestamp) error {
	if grants := t.grants.Load(); grants != nil {
		return (*grants).Check(at)
	}
	return nil
}

// RequireGrants has every later check ask grants too. It comes before NameWitnesses.
func (t *Tenure) RequireGrants(grants authority.Authority) { t.grants.Store(&grants) }

// NameWitnesses returns once the node lease has them, and no earlier write can still replace them. It fails only if
// ctx ends or the tenure is lost. The lease may then have them or not.
func (t *Tenure) NameWitnesses(ctx context.Context, w Witnesses) error {
	t.mu.Lock()
	t.witnesses = w
	t.mu.Unlock()
	t.due.Raise()
	for {
		written := t.written.Next()
		if t.record().Value.Witnesses.Number == w.Number {
			return nil
		}
		select {
		case <-written:
		case <-t.life.Done():
			return context.Cause(t.life)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Report renews the lease at once, unless it already says that each of its cells' logs is complete up to a timestamp.
func (t *Tenure) Report(through hlc.Timestamp) {
	reported := t.record().Value.Complete
	for cell := range t.leases.reporters() {
		if reported[cell] < through {
			t.due.Raise()
			return
		}
	}
}

// Completeness asks the writers of its cells.
func (t *Tenure) Completeness() Completeness {
	all := Completeness{}
	for cell, complete := range t.leases.reporters() {
		all[cell] = complete()
	}
	return all
}

func (t *Tenure) record() bucket.Text[NodeRecord] {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.stored
}

// keepRenewing returns why the tenure is lost.
func (t *Tenure) keepRenewing() error {
	for wait.AtMost(t.life, t.due, max(-t.Unrenewed(), renewPause)) == nil {
		if err := t.renewInTime(); err != nil {
			return err
		}
	}
	return context.Cause(t.life)
}

// renewInTime tries until a renewal succeeds, or the window closes.
func (t *Tenure) renewInTime() error {
	var failure error // the first: the last try may have had no time to fail
	for t.Left() > 0 {
		err := t.renew()
		if err == nil || errors.Is(err, ErrLost) {
			return err
		}
		failure = cmp.Or(failure, err)
		if err := wait.Sleep(t.life, renewPause); err != nil {
			return err
		}
	}
	if failure == nil {
		return errOverdue
	}
	return fmt.Errorf("%w: the bucket has not let it be renewed for %s: %w", ErrLost, t.holder.Duration(), failure)
}

func (t *Tenure) renew() error {
	h := t.holder
	// A renewal in flight is not cancelled when the tenure is given up, or it could land after the request that deletes the lease.
	ctx, cancel := context.WithTimeout(bucket.Urgent(context.Background()), t.Left())
	defer cancel()
	ctx, stop := lingerAfter(ctx, t.life)
	defer stop()
	complete := t.Completeness()
	// The window opens before the PUT is sent, so a slow reply can only shorten it.
	sent := h.Clock.Monotonic()
	// A wait for the key would come out of the new window, and could leave too little for the next renewal's.
	stored, err := updateKnown(ctx, h.Bucket.NotWaitingForKeys(), t.key, t.record(), func(current bucket.Text[NodeRecord]) (NodeRecord, error) {
		return t.renewed(current.Value, complete)
	})
	switch {
	case errors.Is(err, codec.ErrMissing):
		return fmt.Errorf("%w: %s has been deleted", ErrLost, t.key)
	case err != nil:
		return err
	case t.Left() <= 0:
		// The lease may have been ended and collected meanwhile. Some servers take the swap of an
		// object that is gone for its creation: see TestTrapAPausedHoldersRenewalMakesItsLeaseAgain.
		return errOverdue
	}
	t.window.Store(&authority.Window{Until: sent + h.Duration(), Ceiling: stored.Value.Ceiling})
	t.mu.Lock()
	t.stored = stored
	t.mu.Unlock()
	t.written.Wake()
	return nil
}

// lingerAfter returns ctx, which then also ends a while after life does.
func lingerAfter(ctx, life context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	lingering, stop := wait.Linger(life, releaseTimeout/2)
	context.AfterFunc(lingering, cancel)
	return ctx, stop
}

func (t *Tenure) renewed(r NodeRecord, complete Completeness) (NodeRecord, error) {
	if r.State != Active {
		return r, ErrDeposed
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	r.Writes++
	r.Ceiling = max(r.Ceiling, t.holder.Clock.Now().Add(t.holder.Duration()))
	r.Witnesses = t.witnesses
	r.Complete = complete
	return r, nil
}

// end follows the loss of the tenure. It deletes the node lease if no other lease can name it, and otherwise marks it as ended.
func (t *Tenure) end(ctx context.Context) error {
	t.lose(errOverdue)
	t.working.Wait()
	h := t.holder
	ctx = bucket.Urgent(ctx)
	if t.leases.allReleased() {
		return h.Bucket.Delete(ctx, t.key)
	}
	ceiling := h.Clock.Now()
	if invariant.Enabled {
		invariant.Check(ceiling >= t.used.Load(), "%s ends at %d, below a timestamp that was used", t.key, ceiling)
	}
	return h.EndTenure(ctx, t.key, t.record(), ceiling)
}
