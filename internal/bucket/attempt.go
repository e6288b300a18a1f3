package bucket

import "context"

// An Attempt is what a driver may know about one sending of a request. The zero Attempt is the first, and unwatched.
type Attempt struct {
	// Hedge is set if an earlier attempt has had no answer. Its connection may be dead, so this one needs a new one.
	Hedge bool
	// Moved, unless it is nil, hears of each n bytes of a body that are sent or received. It does not block.
	Moved func(n int)
}

type attemptKey struct{}

// WithAttempt passes a to the driver that gets the returned context.
func WithAttempt(ctx context.Context, a Attempt) context.Context {
	return context.WithValue(ctx, attemptKey{}, a)
}

// AttemptOf returns what WithAttempt was given, or the zero Attempt.
func AttemptOf(ctx context.Context) Attempt {
	a, _ := ctx.Value(attemptKey{}).(Attempt)
	return a
}
