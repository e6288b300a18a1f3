package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
)

// admit returns once the clock has reached a timestamp that a client has brought,
// which never moves the clock itself. If another node gave it out, a round brings it here.
func (m *Member) admit(ctx context.Context, t hlc.Timestamp) error {
	if t > hlc.Max {
		return kv.FutureError(t)
	}
	for asked := false; t > m.Clock().Last(); asked = true {
		changed, ahead := m.spreader.changed.Next(), t.Sub(m.Clock().Physical())
		if now := m.Clock().Now(); now >= t {
			return nil
		} else if ahead > m.epsilon {
			return kv.FutureError(t)
		} else if !asked && ahead > time.Millisecond {
			m.spreader.begin(now)
		}
		if err := wait.AtMost(ctx, changed, ahead+time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// Snapshot returns one that holds all that had finished, on any node, before the call.
func (m *Member) Snapshot(ctx context.Context, read kv.Read) (kv.Snapshot, error) {
	var err error
	switch {
	case read.At != kv.Now:
		err = m.admit(ctx, read.At)
	case !read.Causal:
		err = m.spreader.touch(ctx)
	}
	if read.At == kv.Now {
		read.At = m.Clock().Now()
	}
	if err == nil && !read.DeferReveal && !read.Causal {
		err = m.spreader.spread(ctx, read.At)
	}
	if err != nil {
		return nil, err
	}
	return m.At(read.At), nil
}

// At returns the database at a timestamp that this node's clock has reached.
func (m *Member) At(t hlc.Timestamp) coordinator.Snapshot {
	return coordinator.Snapshot{Router: m, At: t}
}

// Latest is for a read that must report a revision. It is at or above all that any client had been
// shown before the call, and nothing more will be ordered below it.
func (m *Member) Latest(ctx context.Context) (hlc.Timestamp, error) { return m.spreader.latest(ctx) }

// Commit is host.Host's, and returns once the revision has spread.
func (m *Member) Commit(ctx context.Context, r kv.Request) (hlc.Timestamp, error) {
	return m.commit(ctx, r, m.Host.Commit)
}

func (m *Member) commit(ctx context.Context, r kv.Request, run func(context.Context, kv.Request) (hlc.Timestamp, error)) (hlc.Timestamp, error) {
	began := time.Now()
	revision, err := run(ctx, r)
	if err == nil {
		// It has committed whatever the caller wants now, and the wait is short.
		err = m.spreader.spread(context.WithoutCancel(ctx), revision)
	}
	if m.Metrics.observeCommit(time.Since(began), err); err == nil {
		m.Journal.Commit(time.Since(began))
	}
	return revision, err
}

// Outcome is host.Host's, and returns once a commit's revision has spread.
func (m *Member) Outcome(ctx context.Context, id kernel.ID) (kernel.Decision, error) {
	decision, err := m.Host.Outcome(ctx, id)
	if err == nil {
		err = m.spreader.spread(ctx, hlc.Timestamp(decision.Revision))
	}
	return decision, err
}

// Watch returns the next page of history, all of which has spread.
func (m *Member) Watch(ctx context.Context, keys span.Span, after hlc.Timestamp) (kv.History, error) {
	m.Await(ctx, keys, after)
	return m.History(ctx, keys, after)
}

// History is Watch that does not wait for a write.
func (m *Member) History(ctx context.Context, keys span.Span, after hlc.Timestamp) (kv.History, error) {
	now, err := m.Snapshot(ctx, kv.Read{At: kv.Now})
	if err != nil {
		return kv.History{}, err
	}
	return m.At(now.Revision()).History(ctx, keys, after)
}

// Healthy returns nil if this member is ready, and every cell has a writer that answers it.
func (m *Member) Healthy(ctx context.Context) error {
	if err := m.Ready(); err != nil {
		return err
	}
	now := m.Clock().Now()
	if err := m.spreader.spread(ctx, now); err != nil {
		return err
	}
	if err := m.spreader.unconfirmed(now); err != nil {
		return fmt.Errorf("%w%s", err, m.spreader.why())
	}
	return nil
}
