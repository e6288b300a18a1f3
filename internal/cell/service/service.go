// Package service says whether one instance of a cell's writer still serves, and if not, why.
// All the parts of a writer share one Service: any of them can stop it, and all of them then stop.
package service

import (
	"context"
	"errors"
	"fmt"

	"github.com/picketdb/picket/internal/base/authority"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kv"
)

// ErrClosing is the cause of a stop that was asked for. The writer's authority is intact, so it may finish its log.
var ErrClosing = errors.New("it is closing")

// A Service lasts from a writer's start to its stop, which is for good.
type Service struct {
	cell      uint64
	authority authority.Authority
	onHalt    func()

	life, io      context.Context
	halt, abortIO context.CancelCauseFunc
}

// Start begins a cell's service under an authority. Each Halt calls onHalt before it returns.
func Start(cell uint64, a authority.Authority, onHalt func()) *Service {
	s := &Service{cell: cell, authority: a, onHalt: onHalt}
	s.life, s.halt = context.WithCancelCause(context.Background())
	s.io, s.abortIO = context.WithCancelCause(context.Background())
	return s
}

// Life ends with the service.
func (s *Service) Life() context.Context { return s.life }

// IO is for requests to the bucket. It outlasts Life, so that a writer that is closing learns what became of them.
func (s *Service) IO() context.Context { return s.io }

// Halt ends the service. The first cause stands.
func (s *Service) Halt(cause error) {
	s.halt(cause)
	s.onHalt()
}

// AbortIO gives up on the requests to the bucket.
func (s *Service) AbortIO(cause error) { s.abortIO(cause) }

// Halted reports whether the service has ended.
func (s *Service) Halted() bool { return s.life.Err() != nil }

// Cause returns why the service has ended, or nil.
func (s *Service) Cause() error { return context.Cause(s.life) }

// Closing reports whether the service has ended because it was asked to.
func (s *Service) Closing() bool { return errors.Is(s.Cause(), ErrClosing) }

// Refusal returns the kv.ErrStopped that a request gets for some cause.
func (s *Service) Refusal(cause error) error {
	return fmt.Errorf("cell %d %w: %w", s.cell, kv.ErrStopped, cause)
}

// Stopped is the Refusal of a service that has ended.
func (s *Service) Stopped() error { return s.Refusal(s.Cause()) }

// Check returns nil if the writer may use timestamp t at this moment. If its authority is gone for good, the service ends.
func (s *Service) Check(t hlc.Timestamp) error {
	if s.Halted() {
		return s.Stopped()
	}
	err := s.authority.Check(t)
	switch {
	case err == nil:
		return nil
	case authority.IsLapse(err):
		return s.Refusal(err)
	}
	s.Halt(err)
	return s.Stopped()
}

// Await waits for ch, while ctx and the service last.
func (s *Service) Await(ctx context.Context, ch <-chan struct{}) error {
	select {
	case <-ch:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.life.Done():
		return s.Stopped()
	}
}
