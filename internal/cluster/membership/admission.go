package membership

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/transport/wire"
)

const (
	// startTime is how long a request that cannot go elsewhere waits for a node that is starting.
	startTime = 3 * time.Second
	// clientGrace is how long a node that stops lets its clients' requests run. They then go to another.
	clientGrace = 200 * time.Millisecond
)

// Admission lets clients' requests in while the node is in the membership, and ends them when it stops.
type Admission struct {
	roster   *Roster
	requests wait.Activity
}

// Ready returns nil while the node serves clients. Otherwise the error is a wire.ErrUnready, which sends a client to another node.
func (a *Admission) Ready() error {
	_, err := a.roster.Current()
	if a.Stopping() {
		err = host.ErrStopping
	}
	if err != nil {
		return fmt.Errorf("%w: %q: %w", wire.ErrUnready, a.roster.self.Name, err)
	}
	return nil
}

// AwaitStart waits a while for a node that is starting, and otherwise returns at once.
func (a *Admission) AwaitStart(ctx context.Context) {
	began := time.Now()
	for time.Since(began) < startTime {
		revised := a.roster.NextRevision()
		if _, err := a.roster.Current(); !errors.Is(err, errStarting) {
			return
		}
		if err := wait.AtMost(ctx, revised, startTime-time.Since(began)); err != nil {
			return
		}
	}
}

// AwaitReady returns nil once the node serves, or else why it does not when ctx ends or it stops.
func (a *Admission) AwaitReady(ctx context.Context) error {
	for {
		revised := a.roster.NextRevision()
		err := a.Ready()
		if err == nil || a.Stopping() || a.roster.emptied.Err() != nil {
			return err
		}
		if ended := wait.AtMost(ctx, revised, time.Second); ended != nil {
			return fmt.Errorf("%w: %w", ended, err)
		}
	}
}

// Begin admits a client's request, unless the node is not ready. The request runs under
// the returned context, which ends if the node stops, and calls done at its end.
func (a *Admission) Begin(ctx context.Context) (_ context.Context, done func(), err error) {
	if err := a.Ready(); err != nil {
		return nil, nil, err
	}
	ctx, done, err = a.requests.Begin(ctx)
	if err != nil {
		return nil, nil, a.Ready()
	}
	return ctx, done, nil
}

// Stopping reports whether Stop has been called.
func (a *Admission) Stopping() bool { return a.requests.Ended() }

// Stop admits no more requests, and waits for those that run. It returns false, at once, if it has been called before.
func (a *Admission) Stop() bool { return a.requests.End(clientGrace) }
