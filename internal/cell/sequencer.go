package cell

import (
	"context"
	"sync"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/invariant"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell/commitlog"
	"github.com/picketdb/picket/internal/cell/machine"
	"github.com/picketdb/picket/internal/cell/service"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

type (
	commitLog = commitlog.Log[machine.Effects]
	batch     = commitlog.Batch[machine.Effects]
)

// A sequencer puts a cell's requests in one order. It owns the lock under which the machine runs, and lends it to the log.
type sequencer struct {
	service *service.Service
	clock   *hlc.Clock
	residue int
	ceiling func() hlc.Timestamp // the lease's, to assert against

	mu       sync.Mutex // guards what follows
	machine  *machine.Machine
	log      *commitLog
	watchers watchers
	traffic  Traffic
	// newDeadline is the lowest that a key has been given since it was last taken, or 0. deadlineSet wakes when it falls.
	newDeadline hlc.Timestamp
	deadlineSet wait.Broadcast
}

// A step asks the machine about one request, and returns the record to log at now, if any.
type step func(m *machine.Machine, now hlc.Timestamp) *machine.Record

// order mints a timestamp, checks that the writer may use it, runs next, and logs its record. All four are under one hold
// of the lock. If a read could come between the mint and the append, it would miss a commit below its snapshot.
// If another request could, each would be judged without the other.
//
// The batch that order returns, which may be nil, holds the newest record: once that is
// durable, so is all that next saw. After an error nothing was logged.
func (s *sequencer) order(ctx context.Context, next step) (*batch, error) {
	if err := s.clock.Pace(ctx); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.awaitRoomLocked(ctx); err != nil {
		return nil, err
	}
	now := s.clock.Mint(s.residue)
	if err := s.service.Check(now); err != nil {
		return nil, err
	}
	if r := next(s.machine, now); r != nil {
		if invariant.Enabled {
			invariant.Check(now <= s.ceiling(), "a record at %d is above the lease's ceiling", now)
		}
		if err := s.machine.Append(r, now, s.log.EffectsLocked()); err != nil {
			s.service.Halt(err)
			return nil, s.service.Refusal(err)
		}
		s.log.AppendLocked(r)
	}
	return s.log.NewestLocked(), nil
}

// awaitRoomLocked lets go of the lock while it waits.
func (s *sequencer) awaitRoomLocked(ctx context.Context) error {
	for room := s.log.FullLocked(); room != nil; room = s.log.FullLocked() {
		s.mu.Unlock()
		err := s.service.Await(ctx, room)
		s.mu.Lock()
		if err != nil {
			return err
		}
	}
	return nil
}

// locked runs fn on the machine, for what logs nothing.
func (s *sequencer) locked(fn func(*machine.Machine)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn(s.machine)
}

func (s *sequencer) bookmark() machine.Bookmark {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.Bookmark()
}

func (s *sequencer) release(b machine.Bookmark) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.machine.Release(b)
}

// recall takes a bookmark, and reports whether memory has all that a needs.
func (s *sequencer) recall(a *machine.Attempt) (b machine.Bookmark, complete bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b = s.machine.Bookmark()
	return b, s.machine.Recall(a)
}

func (s *sequencer) judge(ctx context.Context, a *machine.Attempt) (v machine.Verdict, newest *batch, err error) {
	newest, err = s.order(ctx, func(m *machine.Machine, now hlc.Timestamp) *machine.Record {
		s.traffic.note(a.Extent)
		v = m.Judge(a, now)
		return v.Record
	})
	return v, newest, err
}

// A readPlan is a machine.ReadPlan that waits for no lock.
type readPlan struct {
	machine.ReadPlan
	// unapplied is the batch of the record After, or nil.
	unapplied *batch
}

// planRead closes keys up to a snapshot, and waits out the stages that may commit at or below it.
func (s *sequencer) planRead(ctx context.Context, keys span.Span, at hlc.Timestamp, kind machine.ReadKind) (readPlan, error) {
	// Whatever is minted from here on is above the snapshot.
	s.clock.Observe(at)
	for ctx.Err() == nil {
		plan, err := s.tryRead(keys, at, kind)
		if err != nil || plan.WaitFor == nil {
			return plan, err
		}
		if err := s.service.Await(ctx, plan.WaitFor.Released()); err != nil {
			return readPlan{}, err
		}
	}
	return readPlan{}, context.Cause(ctx)
}

func (s *sequencer) tryRead(keys span.Span, at hlc.Timestamp, kind machine.ReadKind) (readPlan, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.traffic.note(func() span.Span { return keys })
	if err := s.service.Check(at); err != nil {
		return readPlan{}, err
	}
	plan := readPlan{ReadPlan: s.machine.PlanRead(keys, at, kind)}
	if plan.After != 0 {
		plan.unapplied = s.log.HoldingLocked(plan.After)
	}
	return plan, nil
}

// confirmRead follows a read of the LSM at revisions from oldest to newest. The authority may have
// run out while it ran, or a sweep may have removed what it needed: see TestAReadIsCheckedAgainWhenItIsDone.
func (s *sequencer) confirmRead(oldest, newest hlc.Timestamp) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.service.Check(newest); err != nil {
		return err
	}
	return s.machine.State().Horizon().Admit(oldest)
}

func (s *sequencer) findVacancy(rest span.Span, reverse bool) (mvcc.Vacancy, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.FindVacancy(rest, reverse)
}

func (s *sequencer) noteVacancies(found []mvcc.Vacancy) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, v := range found {
		s.machine.NoteVacancy(v)
	}
}

// raiseHorizon returns where the horizon is, once that is durable.
func (s *sequencer) raiseHorizon(ctx context.Context, to machine.Horizon) (raised machine.Horizon, err error) {
	b, err := s.order(ctx, func(m *machine.Machine, _ hlc.Timestamp) (r *machine.Record) {
		r, raised = m.RaiseHorizon(to)
		return r
	})
	if err != nil {
		return raised, err
	}
	return raised, b.Await(ctx)
}

func (s *sequencer) complete() hlc.Timestamp {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A successor starts above only those timestamps that this writer was allowed to use.
	now := s.clock.Now()
	if s.service.Check(now) == nil {
		s.log.PromiseLocked(now)
	}
	return s.log.CompleteLocked()
}

// appliedLocked is called once the LSM has a batch's effects.
func (s *sequencer) appliedLocked(effects *machine.Effects) {
	if len(s.watchers) > 0 {
		s.watchers.wake(effects.Keys())
	}
	if deadline := effects.Expires(); deadline != 0 && (s.newDeadline == 0 || deadline < s.newDeadline) {
		s.newDeadline = deadline
		s.deadlineSet.Wake()
	}
	s.machine.Applied(effects)
}

// watch returns a watcher that hears of the writes in keys until unwatch.
func (s *sequencer) watch(keys span.Span) *watcher {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.watchers.add(keys)
}

func (s *sequencer) unwatch(w *watcher) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers.remove(w)
}

func (s *sequencer) takeTraffic() Traffic {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.traffic
	s.traffic = Traffic{}
	return t
}
