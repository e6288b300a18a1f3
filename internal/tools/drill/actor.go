package drill

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/node"
)

// An actor is a writer in a process of its own, which does as a drill says.
type actor struct {
	db   *picket.DB
	quit context.CancelCauseFunc

	armed, stalled atomic.Bool
	resume         chan struct{}

	mu  sync.Mutex
	out *json.Encoder
}

// Act takes orders from in until it ends.
func Act(ctx context.Context, in io.Reader, out io.Writer) error {
	orders := json.NewDecoder(in)
	var r role
	if err := orders.Decode(&r); err != nil {
		return err
	}
	ctx, quit := context.WithCancelCause(ctx)
	defer quit(nil)
	a := &actor{quit: quit, resume: make(chan struct{}), out: json.NewEncoder(out)}
	config := Stage{cacheDir: r.CacheDir}.config(r.Name)
	config.Store, config.Lease = r.Store, r.Lease
	config.WrapBucket = func(_ bucket.Location, b bucket.Bucket) bucket.Bucket { return fault.New(b, a.plan) }
	if r.Eager {
		config.CheckpointBytes = 1
	}
	return a.play(ctx, config, orders)
}

func (a *actor) play(ctx context.Context, config node.Config, orders *json.Decoder) error {
	return using(ctx, config, func(db *picket.DB) error {
		a.db = db
		a.report("", nil)
		resume := sync.OnceFunc(func() { close(a.resume) })
		var work sync.WaitGroup
		defer work.Wait()
		defer resume()
		defer a.quit(nil)
		for {
			var o order
			if err := orders.Decode(&o); errors.Is(err, io.EOF) {
				return context.Cause(ctx)
			} else if err != nil {
				return err
			}
			switch o.Action {
			case actPut, actStall:
				a.armed.Store(o.Action == actStall)
				work.Go(func() {
					a.report(o.Key, db.Update(ctx, func(tx *picket.Tx) error { return tx.Put([]byte(o.Key), nil) }))
				})
			case actResume:
				resume()
			case actTransfer:
				for range tellers {
					work.Go(func() { a.transfer(ctx) })
				}
			}
		}
	})
}

// plan hangs at the next write to the log, which has passed the lease check, and lets no other request by.
func (a *actor) plan(r fault.Request) fault.Fault {
	if r.Kind == bucket.KindPut && strings.Contains(r.Key, "/log/") && a.armed.Swap(false) {
		a.stalled.Store(true)
		a.report(r.Key, nil)
	}
	if a.stalled.Load() {
		<-a.resume
	}
	return fault.Fault{}
}

func (a *actor) report(key string, err error) {
	r := report{Key: key, Fenced: errors.Is(err, picket.ErrFenced)}
	if err != nil {
		r.Error = err.Error()
	}
	if unknown, ok := errors.AsType[*picket.UnknownError](err); ok {
		r.Unknown = unknown.ID.String()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.out.Encode(r); err != nil {
		a.quit(err)
	}
}
