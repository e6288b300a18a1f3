package joined

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
)

// A Process is the kv.Backend of a program that has joined.
//
// A node that is out of the membership sends its clients to another. This one's only client can go nowhere
// else, so its calls wait. They must not go on, since the clock may be why it is out.
type Process struct {
	member *cluster.Member
	closed atomic.Bool
}

var _ kv.Backend = (*Process)(nil)

func (p *Process) awaitReady(ctx context.Context) error {
	if p.member.Ready() == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.member.Patience())
	defer cancel()
	return p.explain(p.member.AwaitReady(ctx))
}

func (p *Process) explain(err error) error {
	if err != nil && p.closed.Load() {
		return kv.ErrClosed
	}
	return err
}

// call runs fn once the member is ready. Close cuts it short.
func call[T any](ctx context.Context, p *Process, fn func(context.Context) (T, error)) (result T, _ error) {
	for {
		if err := p.awaitReady(ctx); err != nil {
			return result, err
		}
		admitted, done, err := p.member.BeginClient(ctx)
		if err != nil {
			continue // it has just left, and awaitReady says so or waits
		}
		result, err = fn(admitted)
		done()
		return result, p.explain(err)
	}
}

func (p *Process) tell(ctx context.Context, fn func(context.Context) error) error {
	_, err := call(ctx, p, func(ctx context.Context) (struct{}, error) { return struct{}{}, fn(ctx) })
	return err
}

// Snapshot implements kv.Backend.
func (p *Process) Snapshot(ctx context.Context, read kv.Read) (kv.Snapshot, error) {
	chosen, err := call(ctx, p, func(ctx context.Context) (kv.Snapshot, error) { return p.member.Snapshot(ctx, read) })
	if err != nil {
		return nil, err
	}
	snapshot := p.member.At(chosen.Revision())
	snapshot.Router = untilClosed{snapshot.Router, p}
	if read.Speculative {
		return snapshot.Speculative(), nil
	}
	return snapshot, nil
}

// untilClosed is the router of a snapshot, which its user may keep past Close.
type untilClosed struct {
	coordinator.Router
	process *Process
}

func (r untilClosed) Reach(ctx context.Context, info catalog.Cell) (coordinator.Cell, error) {
	if r.process.closed.Load() {
		return nil, kv.ErrClosed
	}
	writer, err := r.Router.Reach(ctx, info)
	return writer, r.process.explain(err)
}

// Reveal implements kv.Backend.
func (p *Process) Reveal(ctx context.Context, at hlc.Timestamp) error {
	return p.tell(ctx, func(ctx context.Context) error { return p.member.Reveal(ctx, at) })
}

// Watch implements kv.Backend.
func (p *Process) Watch(ctx context.Context, keys span.Span, after hlc.Timestamp) (kv.History, error) {
	return call(ctx, p, func(ctx context.Context) (kv.History, error) { return p.member.Watch(ctx, keys, after) })
}

// Outcome implements kv.Backend.
func (p *Process) Outcome(ctx context.Context, id kernel.ID) (kernel.Decision, error) {
	return call(ctx, p, func(ctx context.Context) (kernel.Decision, error) { return p.member.Outcome(ctx, id) })
}

// Commit implements kv.Backend. Close lets it finish.
func (p *Process) Commit(ctx context.Context, r kv.Request) (hlc.Timestamp, error) {
	if err := p.awaitReady(ctx); err != nil {
		return 0, kernel.RolledBack(err)
	}
	return p.member.Commit(ctx, r)
}

// Claim implements kv.Backend.
func (p *Process) Claim(ctx context.Context, r kv.Request, limit time.Duration) error {
	return p.tell(ctx, func(ctx context.Context) error { return p.member.Claim(ctx, r, limit) })
}

// Split implements kv.Backend.
func (p *Process) Split(ctx context.Context, border []byte) error {
	return p.tell(ctx, func(ctx context.Context) error { return p.member.Split(ctx, border) })
}

// Lineage implements kv.Backend.
func (p *Process) Lineage() kv.Lineage { return p.member.Lineage() }

// Close hands the process's cells to those that stay.
func (p *Process) Close() error {
	p.closed.Store(true)
	return p.member.Close()
}
