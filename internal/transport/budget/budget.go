// Package budget bounds, in bytes, the requests that a node is receiving or working on.
//
// A request takes its share as soon as its length is known and before it is read, so one that is refused has cost no memory.
package budget

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// Small is the size up to which requests have a pool of their own, so that reads and keep-alives never wait behind large writes.
	Small      = 16 << 10
	smallBytes = 64 << 20

	// patience is how long a large request may wait for its share, and maxWaiting how many may wait.
	// Each of them holds what the transport has buffered of it.
	patience, maxWaiting = 5 * time.Second, 1024

	// lapse is how long a request that has not arrived keeps its share among the prompt ones.
	lapse = 2 * time.Second
	// It is given up after slowGrace, and another second for each slowRate bytes that it has.
	slowGrace, slowRate = 30 * time.Second, 64 << 10
)

var (
	// ErrFull refuses a request for which there is no room. Nothing of it has been acted on.
	ErrFull = errors.New("the node has no room for the request")
	// ErrSlow gives up on a request that has taken too long to arrive. Nothing of it has been acted on.
	ErrSlow = errors.New("the request did not arrive in time")
)

// A Budget has three pools: for small requests, for large ones, and for large ones that were slow to arrive.
type Budget struct {
	small, large, slow *semaphore.Weighted
	waiting            *semaphore.Weighted
}

// New returns a budget with that many bytes for large requests, and as many again for slow ones.
func New(bytes int64) *Budget {
	return &Budget{
		small:   semaphore.NewWeighted(smallBytes),
		large:   semaphore.NewWeighted(bytes),
		slow:    semaphore.NewWeighted(bytes),
		waiting: semaphore.NewWeighted(maxWaiting),
	}
}

// A Share is one request's part of a budget. It is for one goroutine at a time.
type Share struct {
	budget *Budget
	pool   *semaphore.Weighted
	size   int64
}

// Try returns a share at once, or ErrFull.
func (b *Budget) Try(size int) (*Share, error) {
	pool := b.large
	if size <= Small {
		pool = b.small
	}
	if !pool.TryAcquire(int64(size)) {
		return nil, ErrFull
	}
	return &Share{budget: b, pool: pool, size: int64(size)}, nil
}

// Await is Try for a caller that holds up no other request. A large one waits its turn for a while.
func (b *Budget) Await(ctx context.Context, size int) (*Share, error) {
	share, err := b.Try(size)
	if err == nil || size <= Small {
		return share, err
	}
	if !b.waiting.TryAcquire(1) {
		return nil, ErrFull
	}
	defer b.waiting.Release(1)

	ctx, cancel := context.WithTimeoutCause(ctx, patience, ErrFull)
	defer cancel()
	if err := b.large.Acquire(ctx, int64(size)); err != nil {
		return nil, context.Cause(ctx)
	}
	return &Share{budget: b, pool: b.large, size: int64(size)}, nil
}

// Release gives the share back. It is called once.
func (s *Share) Release() { s.pool.Release(s.size) }

// Receive runs read, which brings in the request that the share is for. After ErrFull or ErrSlow, read
// is still running, and the caller must end the stream that it reads from.
//
// A request that is slow moves to another pool. Otherwise a few senders that have stalled would keep all
// others out: see TestSlowSendersKeepNoOneOut.
func Receive[T any](s *Share, read func() (T, error)) (T, error) {
	if s.size <= Small {
		return read()
	}
	var request, none T
	arrived := make(chan error, 1)
	go func() {
		var err error
		request, err = read()
		arrived <- err
	}()

	select {
	case err := <-arrived:
		return request, err
	case <-time.After(lapse):
	}
	if !s.budget.slow.TryAcquire(s.size) {
		return none, ErrFull
	}
	s.Release()
	s.pool = s.budget.slow

	select {
	case err := <-arrived:
		return request, err
	case <-time.After(slowGrace + time.Duration(s.size/slowRate)*time.Second):
		return none, ErrSlow
	}
}
