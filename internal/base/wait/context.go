package wait

import (
	"context"
	"time"
)

// Plain returns ctx without its cause. A caller's cause can be any error, such as
// another transaction's verdict, and must never be taken for an answer.
func Plain(ctx context.Context) context.Context {
	if _, already := ctx.(plain); already || ctx.Done() == nil {
		return ctx
	}
	return plain{ctx, context.WithoutCancel(ctx)}
}

type plain struct {
	context.Context
	values context.Context // context.Cause looks through Value, and finds nothing here
}

func (p plain) Value(key any) any { return p.values.Value(key) }

// AfterFunc spares each derived context a goroutine.
func (p plain) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(p.Context, f) }

// Linger returns a context that ends a grace after ctx does.
func Linger(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		_ = Sleep(lingering, grace) // it is cancelled either way
		cancel()
	})
	return lingering, func() { stop(); cancel() }
}
