package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kernel"
)

const (
	// tellGrace is how long a caller who has gone still waits for the participants to be told.
	tellGrace = time.Second
	// The pause after a conflict is random, below a bound that doubles between these.
	firstPause, longestPause = 2 * time.Millisecond, 500 * time.Millisecond
)

var (
	errChildOpen = errors.New("the transaction was used while a child of it was open")
	errWorking   = errors.New("the transaction was used from within its own work")
)

// A Tx is a transaction, or a child of one. It is not safe for concurrent use.
type Tx struct {
	*family
	depth int
	// lent is set if it is ended by whoever gave it to a function: Update, or an outer domain.
	lent bool
}

// A family is an outermost transaction and its children.
type family struct {
	domain  *Domain
	ctx     context.Context
	release func() // ends ctx
	id      ID
	shares  []share
	// open has the transactions that have not ended, outermost first.
	open []*Tx
	// working is set while work runs.
	working atomic.Bool

	mu sync.Mutex
	// Once there is a failure, no transaction at failedAt or below can commit.
	failure  error
	failedAt int
}

// Begin starts a transaction, which ends with [Tx.Commit] or [Tx.Rollback]. The context bounds all that it does.
func (d *Domain) Begin(ctx context.Context) (*Tx, error) {
	switch {
	case d.observer:
		return nil, errors.New("an observer runs no transactions")
	case d.calls.Ended():
		return nil, ErrClosed
	case d.fenced.Load():
		return nil, ErrFenced
	}
	ctx, cancel := context.WithCancel(wait.Plain(ctx))
	stop := context.AfterFunc(d.life, cancel)
	f := &family{domain: d, ctx: ctx, id: d.mint(), release: func() { stop(); cancel() }}
	return f.begin(), nil
}

func (f *family) begin() *Tx {
	tx := &Tx{family: f, depth: len(f.open) + 1}
	f.open = append(f.open, tx)
	return tx
}

// Update calls fn to stage work, and commits it. After an ErrConflict it does both again, until
// ctx ends. If fn returns an error, the transaction is rolled back, and Update returns that error.
// fn must not commit.
func (d *Domain) Update(ctx context.Context, fn func(*Tx) error) error {
	backoff := wait.Backoff{First: firstPause, Longest: longestPause}
	for {
		err := d.attempt(ctx, fn)
		if !lostConflict(err) {
			return err
		}
		if backoff.Sleep(ctx) != nil {
			return fmt.Errorf("%w; then %w", err, ctx.Err())
		}
	}
}

func (d *Domain) attempt(ctx context.Context, fn func(*Tx) error) error {
	tx, err := d.Begin(ctx)
	if err != nil {
		return kernel.RolledBack(err)
	}
	defer func() { tx.lent = false; tx.Rollback() }()
	tx.lent = true
	if err := fn(tx); err != nil {
		return err
	}
	tx.lent = false
	return tx.Commit()
}

// Stage adds work for the domain's participant that has the name of r. The work runs when tx
// commits: in order on one participant, and in parallel on several, or once the domain has met a conflict,
// in the order of their names. If it fails or panics, tx is rolled back. After an error from Stage, tx cannot commit.
func Stage[H any](tx *Tx, r Resource[H], work func(context.Context, H) error) error {
	if err := tx.usable(); err != nil {
		return err
	} else if r == nil || work == nil {
		return tx.refuse(errors.New("a stage needs a participant and work"))
	}
	resource, ok := tx.domain.direct[r.Name()].(Resource[H])
	if !ok {
		return tx.refuse(fmt.Errorf("the domain has no %s of that kind", titleOf(r.Name())))
	}
	i := slices.IndexFunc(tx.shares, func(s share) bool { return s.name() == r.Name() })
	if i < 0 {
		i, tx.shares = len(tx.shares), append(tx.shares, &session[H]{ctx: tx.ctx, id: tx.id, resource: resource})
	}
	s := tx.shares[i].(*session[H]) // a participant has one Stage method, and so one H
	s.queue = append(s.queue, step[H]{depth: tx.depth, work: eagerly(work)})
	return nil
}

// ID names the outermost transaction.
func (tx *Tx) ID() ID { return tx.id }

// Begin starts a child, which must end before tx is used again. The child's Commit runs its work,
// after that of tx so far on the same participants, and is tentative until the outermost transaction commits.
// If the child fails or is rolled back, tx lives on. A child can stage only on a [Nester].
func (tx *Tx) Begin() (*Tx, error) {
	if err := tx.usable(); err != nil {
		return nil, err
	}
	return tx.begin(), nil
}

func (tx *Tx) ended() bool { return len(tx.open) < tx.depth || tx.open[tx.depth-1] != tx }

func (tx *Tx) usable() error {
	switch {
	case tx.working.Load():
		tx.fail(1, errWorking)
		return errWorking
	case tx.ended():
		return ErrTxDone
	case len(tx.open) > tx.depth:
		return tx.refuse(errChildOpen)
	}
	return nil
}

// fail keeps the first failure of the outermost transaction that has one.
func (f *family) fail(depth int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil && (f.failure == nil || depth < f.failedAt) {
		f.failure, f.failedAt = err, depth
	}
}

func (f *family) failed() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failure
}

// refuse returns err, after which tx cannot commit.
func (tx *Tx) refuse(err error) error {
	tx.fail(tx.depth, err)
	return err
}

// Commit stages the work, decides, and confirms. If it returns nil, every participant has the work.
// An error is an ErrRolledBack, an ErrUndelivered or an ErrUnknown, unless tx had ended already.
func (tx *Tx) Commit() error {
	switch err := tx.usable(); {
	case tx.working.Load() || tx.ended():
		return err
	case tx.lent:
		return kernel.RolledBack(tx.refuse(errors.New("the transaction ends when the function returns, and takes no Commit")))
	case tx.depth > 1:
		return tx.commitChild()
	}
	return tx.finish()
}

// Rollback ends tx and its children, and keeps nothing of them. On one that has ended it does nothing, so it can be deferred.
func (tx *Tx) Rollback() {
	switch {
	case tx.working.Load():
		tx.fail(1, errWorking)
	case tx.ended():
	case tx.lent:
		tx.fail(tx.depth, errors.New("the function rolled the transaction back"))
	case tx.depth > 1:
		tx.leave(false)
	default:
		tx.fail(1, errDiscard)
		_ = tx.finish() // it can only say that tx is rolled back
	}
}

func (tx *Tx) commitChild() error {
	err := tx.flush()
	tx.leave(err == nil)
	if err == nil {
		err = tx.failure
	}
	if err != nil {
		return kernel.RolledBack(err)
	}
	return nil
}

// flush does the work that tx has queued, and returns what keeps it from committing.
func (tx *Tx) flush() error {
	if tx.failure == nil {
		tx.working.Store(true)
		defer tx.working.Store(false)
		var group sync.WaitGroup
		for _, flush := range tx.flushes(func(s share) bool { return s.waits(tx.depth) }) {
			group.Go(func() { tx.fail(flush.run()) })
		}
		group.Wait()
	}
	return tx.failure
}

func byName(a, b share) int { return cmp.Compare(a.name(), b.name()) }

// A flusher does the work that one share has queued, once however often it is run.
type flusher struct {
	share share
	run   func() (depth int, err error)
}

// flushes returns, in the order of their names, a flusher for each chosen share, all to be run at once. Work that runs in
// parallel can deadlock across participants, where none of them sees it, so after a conflict they take turns by name.
func (f *family) flushes(choose func(share) bool) []flusher {
	var flushes []flusher
	inTurn := f.domain.contended.Load()
	var last func() (int, error)
	for _, s := range slices.SortedFunc(slices.Values(f.shares), byName) {
		if !choose(s) {
			continue
		}
		before := last
		last = sync.OnceValues(func() (depth int, err error) {
			if inTurn && before != nil {
				if depth, err = before(); err != nil {
					return depth, err
				}
			}
			if depth, err = s.flush(); errors.Is(err, ErrConflict) {
				f.domain.contended.Store(true)
			}
			return depth, err
		})
		flushes = append(flushes, flusher{share: s, run: last})
	}
	return flushes
}

// leave ends a child. If a participant cannot end its part likewise, nothing can commit.
func (tx *Tx) leave(keep bool) {
	tx.open = tx.open[:tx.depth-1]
	if tx.failedAt >= tx.depth {
		tx.failure, tx.failedAt = nil, 0
	}
	tx.fail(1, each(tx.shares, func(s share) error { return s.leave(tx.depth, keep) }))
}

// stages ends the family's work, and returns what stages it, or after a failure undoes it.
func (f *family) stages() (stages []kernel.Stage) {
	f.open = nil
	f.working.Store(true)
	failure := f.failure
	flushes := f.flushes(func(s share) bool { return s.started() || failure == nil && s.waits(1) })
	for _, flush := range flushes {
		s := flush.share
		// A sibling's failure spares the staging but interrupts nothing, since a stage that is cut off may land after its abort.
		stages = append(stages, kernel.Stage{Participant: s.name(), Run: func(siblings context.Context) (int64, error) {
			err := failure
			if err == nil {
				_, err = flush.run()
			}
			if err == nil {
				err = cmp.Or(f.failed(), siblings.Err())
			}
			left := s.leave(1, err == nil)
			if err == nil {
				err = left
			}
			return 0, err
		}})
	}
	return stages
}

func (f *family) finish() error {
	defer f.release()
	d := f.domain
	ctx, done, err := d.admit(f.ctx)
	if err != nil {
		f.open = nil
		return kernel.RolledBack(err)
	}
	defer done()
	defer context.AfterFunc(ctx, f.release)()

	defer f.working.Store(false)
	stages, told := f.stages(), make(chan error, 1)
	if f.failure != nil && len(stages) == 0 {
		return kernel.RolledBack(f.failure)
	}
	_, err = d.kernel.Commit(ctx, kernel.Transaction{
		ID: f.id, Stages: stages, Told: func(err error) { told <- err },
		Decide: func(ctx context.Context, proposal kernel.Proposal) (int64, error) {
			return 0, d.propose(ctx, f.id, proposal.Participants)
		},
	})
	if len(stages) == 0 || errors.Is(err, ErrUnknown) {
		return err
	}
	lingering, cancel := wait.Linger(ctx, tellGrace)
	defer cancel()
	var untold error
	select {
	case untold = <-told:
	case <-lingering.Done():
		untold = ctx.Err()
	}
	if err == nil && untold != nil {
		return fmt.Errorf("%w: %w", ErrUndelivered, untold)
	}
	return err
}
