package cluster

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
)

// AwaitClock returns once the clock has reached a timestamp that a client has brought.
func (m *Member) AwaitClock(ctx context.Context, t hlc.Timestamp) error {
	return m.commitWait.AwaitClock(ctx, t)
}

// Reveal implements kv.Backend. It is commit wait.
func (m *Member) Reveal(ctx context.Context, at hlc.Timestamp) error {
	return m.commitWait.Wait(ctx, at)
}

// Snapshot returns one that holds all that had finished, on any node, before the call.
func (m *Member) Snapshot(ctx context.Context, read kv.Read) (kv.Snapshot, error) {
	var err error
	switch {
	case read.At != kv.Now:
		err = m.commitWait.AwaitClock(ctx, read.At)
	case !read.Causal:
		err = m.commitWait.CatchUp(ctx)
	}
	if read.At == kv.Now {
		read.At = m.Clock().Now()
	}
	if err == nil && !read.DeferReveal && !read.Causal {
		err = m.commitWait.Wait(ctx, read.At)
	}
	if err != nil {
		return nil, err
	}
	return m.At(read.At), nil
}

// At returns the database at a timestamp that this node's clock has reached.
func (m *Member) At(t hlc.Timestamp) coordinator.Snapshot {
	return coordinator.Snapshot{Router: m.router, At: t}
}

// Latest is for a read that must report a revision. It is at or above all that any client had been
// shown before the call, and nothing more will be ordered below it.
func (m *Member) Latest(ctx context.Context) (hlc.Timestamp, error) { return m.commitWait.Latest(ctx) }

// Commit is host.Host's, and returns once the revision is safe to show.
func (m *Member) Commit(ctx context.Context, r kv.Request) (hlc.Timestamp, error) {
	return m.commit(ctx, r, m.Host.Commit)
}

// Attempt is host.Host's, and returns once the revision is safe to show.
func (m *Member) Attempt(ctx context.Context, r kv.Request) (hlc.Timestamp, error) {
	return m.commit(ctx, r, m.Host.Attempt)
}

func (m *Member) commit(ctx context.Context, r kv.Request, run func(context.Context, kv.Request) (hlc.Timestamp, error)) (hlc.Timestamp, error) {
	began := time.Now()
	m.Metrics.Commits.Pending.Add(1)
	defer m.Metrics.Commits.Pending.Add(-1)
	revision, err := run(ctx, r)
	if err == nil {
		// It has committed whatever the caller wants now, and the wait is short.
		err = m.commitWait.Wait(context.WithoutCancel(ctx), revision)
	}
	m.Metrics.observeCommit(time.Since(began), err)
	if err == nil {
		m.Journal.Commit(time.Since(began))
	}
	return revision, err
}

// Outcome is host.Host's, and returns once a commit's revision is safe to show.
func (m *Member) Outcome(ctx context.Context, id kernel.ID) (kernel.Decision, error) {
	decision, err := m.Host.Outcome(ctx, id)
	if err == nil {
		err = m.commitWait.Wait(ctx, hlc.Timestamp(decision.Revision))
	}
	return decision, err
}

// Watch returns the next page of history, all of which is safe to show.
func (m *Member) Watch(ctx context.Context, keys span.Span, after hlc.Timestamp) (kv.History, error) {
	m.Await(ctx, keys, after)
	return m.History(ctx, keys, after)
}

// History is Watch that does not wait for a write.
func (m *Member) History(ctx context.Context, keys span.Span, after hlc.Timestamp) (kv.History, error) {
	// With every cell quiet and here, nothing below would notice that the caller has gone, and its loop would spin.
	now, err := m.Snapshot(ctx, kv.Read{At: kv.Now})
	if err := cmp.Or(err, context.Cause(ctx)); err != nil {
		return kv.History{}, err
	}
	quiet := m.quietCells(ctx, keys, after, now.Revision())
	return m.At(now.Revision()).HistoryExcept(ctx, keys, after, quiet)
}

// Split makes a cell start at a user's stored key, unless one does. It returns once that cell serves.
func (m *Member) Split(ctx context.Context, border []byte) error {
	return m.splitter.split(ctx, border)
}

// Sound returns nil unless this member is stopping, or something is wrong that lies with it alone.
func (m *Member) Sound() error {
	if m.presence.Admission.Stopping() {
		return m.Ready()
	}
	return errors.Join(context.Cause(m.Emptied()), m.presence.Health.Sickness())
}

// Healthy returns nil if this member is ready, its commits are not held up, and every cell has a writer that answers it.
func (m *Member) Healthy(ctx context.Context) error {
	if err := m.Ready(); err != nil {
		return err
	}
	if err := m.presence.CheckCommits(); err != nil {
		return err
	}
	return m.commitWait.CheckWriters(ctx)
}
