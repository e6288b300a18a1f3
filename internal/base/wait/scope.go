package wait

import "context"

// A Scope is background work with one lifetime: goroutines, and the context that tells them to end.
type Scope struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running Group
}

// NewScope returns a scope that lasts until Close.
func NewScope() *Scope {
	ctx, cancel := context.WithCancel(context.Background())
	return &Scope{ctx: ctx, cancel: cancel}
}

// Context ends when Close is called.
func (s *Scope) Context() context.Context { return s.ctx }

// Go runs f, which must return once the context has ended. It does nothing once the scope is closed.
func (s *Scope) Go(f func()) { s.running.Go(f) }

// Close ends the context, and waits for the goroutines.
func (s *Scope) Close() {
	s.cancel()
	s.running.Close()
}
