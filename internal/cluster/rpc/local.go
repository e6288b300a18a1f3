package rpc

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/cluster/gate"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
)

// ErrNotServed comes with each failure of a Local's that is not a commit's. So a door
// can tell the database's trouble, which may pass, from that of the layers above it.
var ErrNotServed = errors.New("the request was not served")

// A notServedError reads as its cause alone.
type notServedError struct{ error }

func (e notServedError) Unwrap() []error { return []error{ErrNotServed, e.error} }

// A Local is the database for one client of a door in this process. Each call is admitted and
// checked as a dialled client's request is, by the users and roles of that moment. Nothing is encoded.
type Local struct {
	server *ClientServer
	caller gate.Caller
	last   atomic.Pointer[admitted]
}

// admitted is what one policy allows the caller.
type admitted struct {
	policy *gate.Policy
	rights accounts.Rights
}

var _ kv.Backend = (*Local)(nil)

// Local makes no request. The caller's token lasts for as long as its user's password does.
func (c *ClientServer) Local(caller gate.Caller) *Local {
	caller.Admitted = true
	return &Local{server: c, caller: caller}
}

func (l *Local) rights(ctx context.Context) (accounts.Rights, error) {
	policy, err := l.server.Gate.Current(ctx)
	if err != nil {
		return accounts.Rights{}, err
	}
	if last := l.last.Load(); last != nil && last.policy == policy {
		return last.rights, nil
	}
	rights, err := policy.Admit(l.caller)
	if err == nil {
		l.last.Store(&admitted{policy, rights})
	}
	return rights, err
}

// serve runs fn if the node is ready and the caller's login holds. It ends if the node stops.
func (l *Local) serve(ctx context.Context, fn func(context.Context, accounts.Rights) error) error {
	ctx, done, err := l.server.Admission.Begin(ctx)
	if err != nil {
		return notServedError{err}
	}
	defer done()
	rights, err := l.rights(ctx)
	if err == nil {
		err = fn(ctx, rights)
	}
	if err != nil {
		return notServedError{err}
	}
	return nil
}

// read is serve for a function that shows what is in keys.
func read[T any](ctx context.Context, l *Local, keys span.Span, fn func(context.Context) (T, error)) (result T, _ error) {
	err := l.serve(ctx, func(ctx context.Context, rights accounts.Rights) (err error) {
		if err := rights.CheckRead(keys); err != nil {
			return err
		}
		result, err = fn(ctx)
		return err
	})
	return result, err
}

// Check returns nil if the node is ready and the caller's login holds.
func (l *Local) Check(ctx context.Context) error {
	return l.serve(ctx, func(context.Context, accounts.Rights) error { return nil })
}

// Snapshot implements kv.Backend.
func (l *Local) Snapshot(ctx context.Context, r kv.Read) (kv.Snapshot, error) {
	snapshot := localSnapshot{local: l, attempt: attemptOf(ctx)}
	err := l.serve(ctx, func(ctx context.Context, rights accounts.Rights) error {
		if err := snapshot.attempt.begin(ctx, l, rights.User); err != nil {
			return err
		}
		chosen, err := l.server.Database.Snapshot(ctx, r)
		if err == nil {
			snapshot.inner = l.server.Database.At(chosen.Revision())
		}
		return err
	})
	switch {
	case err != nil:
		return nil, errors.Join(err, snapshot.Close())
	case r.Speculative:
		return &kv.SpeculativeSnapshot{Speculator: snapshot}, nil
	}
	return snapshot, nil
}

// Reveal implements kv.Backend.
func (l *Local) Reveal(ctx context.Context, at hlc.Timestamp) error {
	return l.serve(ctx, func(ctx context.Context, _ accounts.Rights) error { return l.server.Database.Reveal(ctx, at) })
}

// Commit implements kv.Backend. A node that stops lets it finish.
func (l *Local) Commit(ctx context.Context, r kv.Request) (hlc.Timestamp, error) {
	err := l.serve(ctx, func(_ context.Context, rights accounts.Rights) error { return checkRequest(rights, r) })
	if err != nil {
		return 0, kernel.RolledBack(err)
	}
	return attemptOf(ctx).commit(ctx, l, r)
}

// Claim implements kv.Backend. Like narrowClaim, it leaves out what the user may only read.
func (l *Local) Claim(ctx context.Context, r kv.Request, limit time.Duration) error {
	return l.serve(ctx, func(ctx context.Context, rights accounts.Rights) error {
		r.Reads = slices.DeleteFunc(slices.Clone(r.Reads), func(keys span.Span) bool { return rights.CheckWrite(keys) != nil })
		if err := checkRequest(rights, r); err != nil {
			return err
		}
		return l.server.Database.Claim(ctx, r, limit)
	})
}

// Outcome implements kv.Backend. It needs no login, since only a transaction's own client knows its id.
func (l *Local) Outcome(ctx context.Context, id kernel.ID) (kernel.Decision, error) {
	ctx, done, err := l.server.Admission.Begin(ctx)
	if err != nil {
		return kernel.Decision{}, err
	}
	defer done()
	return l.server.Database.Outcome(ctx, id)
}

// Watch is refused. No door that uses a Local has watches.
func (*Local) Watch(context.Context, span.Span, hlc.Timestamp) (kv.History, error) {
	return kv.History{}, errors.ErrUnsupported
}

// Split is refused, as Watch is.
func (*Local) Split(context.Context, []byte) error { return errors.ErrUnsupported }

// Lineage implements kv.Backend.
func (l *Local) Lineage() kv.Lineage { return l.server.Database.Lineage() }

// Close has nothing to free. The node goes on.
func (*Local) Close() error { return nil }

// A localSnapshot checks each read.
type localSnapshot struct {
	local   *Local
	inner   coordinator.Snapshot
	attempt *attempt // may be nil
}

func (s localSnapshot) Revision() hlc.Timestamp { return s.inner.Revision() }

func (s localSnapshot) Get(ctx context.Context, key []byte) (kv.Item, error) {
	return read(ctx, s.local, span.Point(key), func(ctx context.Context) (kv.Item, error) { return s.inner.Get(ctx, key) })
}

func (s localSnapshot) GetSpeculative(ctx context.Context, key []byte) (item kv.Item, source kv.Source, err error) {
	item, err = read(ctx, s.local, span.Point(key), func(ctx context.Context) (item kv.Item, err error) {
		item, source, err = s.inner.GetSpeculative(ctx, key)
		return item, err
	})
	return item, source, err
}

func (s localSnapshot) CheckSource(ctx context.Context, source kv.Source, wait bool) (durable bool, _ error) {
	return read(ctx, s.local, span.Point(source.Key), func(ctx context.Context) (bool, error) { return s.inner.CheckSource(ctx, source, wait) })
}

func (s localSnapshot) Scan(ctx context.Context, q kv.Query) (kv.Page, error) {
	return read(ctx, s.local, q.Span, func(ctx context.Context) (kv.Page, error) { return s.inner.Scan(ctx, q) })
}

func (s localSnapshot) History(ctx context.Context, keys span.Span, after hlc.Timestamp) (kv.History, error) {
	return read(ctx, s.local, keys, func(ctx context.Context) (kv.History, error) { return s.inner.History(ctx, keys, after) })
}

func (s localSnapshot) Close() error {
	s.attempt.end(s.local)
	return nil
}
