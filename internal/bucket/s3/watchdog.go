package s3

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/bucket"
)

const (
	// A request times out after replyTimeout, which starts again whenever another stride of its bytes has moved. So
	// a transfer has time by its size however many share the link, and one that has stopped is noticed as soon as any.
	replyTimeout = 8 * time.Second
	stride       = 32 << 10

	// The kernel takes up to bufferedSize of an upload at once, and sends it unseen. That gets a second for each drainRate bytes.
	bufferedSize = 4 << 20
	drainRate    = 128 << 10

	// A server may search for long before it sends the first byte of a listing.
	listTimeout = 2 * replyTimeout
)

func uploadTimeout(size int) time.Duration {
	return replyTimeout + time.Duration(min(size, bufferedSize)/drainRate)*time.Second
}

// A watchdog ends a request that has stopped moving.
type watchdog struct {
	timeout time.Duration

	mu    sync.Mutex
	timer *time.Timer
	moved int // since the timer was set
}

type watchdogKey struct{}

// watch returns a context for one request, which ends with ErrNoReply if the request times out.
func watch(ctx context.Context, timeout time.Duration) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	w := &watchdog{timeout: timeout, timer: time.AfterFunc(timeout, func() { cancel(bucket.ErrNoReply) })}
	return context.WithValue(ctx, watchdogKey{}, w), func() {
		w.timer.Stop()
		cancel(nil)
	}
}

func (w *watchdog) noteMoved(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.moved += n
	if w.moved >= stride {
		w.moved = 0
		w.timer.Reset(w.timeout)
	}
}

// watched returns a body that reports what is read from it to the watchdog and the Attempt of ctx.
func watched(ctx context.Context, body io.ReadCloser) io.ReadCloser {
	w, ok := ctx.Value(watchdogKey{}).(*watchdog)
	if !ok {
		return body
	}
	return watchedBody{body, w, bucket.AttemptOf(ctx)}
}

type watchedBody struct {
	io.ReadCloser
	watchdog *watchdog
	attempt  bucket.Attempt
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.watchdog.noteMoved(n)
	if b.attempt.Moved != nil {
		b.attempt.Moved(n)
	}
	return n, err
}
