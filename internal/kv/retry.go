package kv

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kernel"
)

// A transaction is tried again at two levels. Rerun runs the caller's code afresh, because what it read is out of date.
// Below it, RetryCommit sends the same request again, because something unrelated to its reads got in its way.

const (
	// After this many conflicts a transaction claims its keys, so that it cannot starve.
	claimAfter = 3
	// A claim lasts for twice the last attempt and minClaim more.
	minClaim = time.Second
	// MaxClaim is the longest that one lasts.
	MaxClaim = 10 * time.Second
)

// Rerun runs attempt until it does not conflict. An attempt is given the age of the
// first, or 0, and returns the request that it made, if it came to that.
func Rerun(ctx context.Context, db Transactor, attempt func(age hlc.Timestamp) (*Request, error)) error {
	var (
		age     hlc.Timestamp
		claimed *Request
	)
	defer func() {
		if claimed != nil {
			_ = db.Claim(ctx, *claimed, 0) // a claim that is not withdrawn runs out
		}
	}()
	for conflicts := 1; ; conflicts++ {
		started := time.Now()
		request, err := attempt(age)
		if request == nil || !LostConflict(err) {
			return err
		}
		age = request.Age
		if conflicts < claimAfter {
			continue
		}
		claimed = request
		limit := min(minClaim+2*time.Since(started), MaxClaim)
		if err := db.Claim(ctx, *request, limit); err != nil {
			return kernel.RolledBack(err)
		}
	}
}

const (
	// A transaction that gave way to a lock in this process waits for its release, for up to busyWait.
	busyWait = time.Second
	// It cannot see a lock in another process, so it backs off.
	firstBusyPause, longestBusyPause = 4 * time.Millisecond, busyWait / 4
	// A reservation may last for days, and each try logs an abort.
	longestReservedPause = 8 * time.Second
	// maxInterruptions bounds how often a transaction starts over because recovery, a failover or a split got in its way.
	maxInterruptions = 5
)

// RetryCommit repeats attempt while it is rolled back through no fault of its own.
// Each attempt must take a new ID, since the log may hold an abort for the last, and its first decision stands.
func RetryCommit(ctx context.Context, attempt func() (hlc.Timestamp, error)) (hlc.Timestamp, error) {
	backoff := wait.Backoff{First: firstBusyPause, Longest: longestBusyPause}
	reservedBackoff := wait.Backoff{First: firstBusyPause, Longest: longestReservedPause}
	interruptions := 0
	var reserved error // the last refusal for a reservation, which may outlast any deadline
	for {
		revision, err := attempt()
		pause := backoff.Next()
		if GaveWay(err) && errors.Is(err, ErrReserved) {
			reserved, pause = err, reservedBackoff.Next()
		}
		switch {
		case GaveWay(err):
			// This needs no bound. The attempt keeps its age, so in the end nothing is older and it cannot be busy.
			if ended := awaitTurn(ctx, err, pause); ended != nil {
				return 0, kernel.RolledBack(explainWait(ended, reserved))
			}
		case reserved != nil && ctx.Err() != nil && rolledBack(err):
			return 0, explainWait(err, reserved)
		case Interrupted(err):
			interruptions++
			if interruptions == maxInterruptions {
				return 0, err
			}
		default:
			return revision, err
		}
	}
}

// explainWait adds to the end of a wait what it was for. It keeps only the text, which is no verdict on a later attempt.
func explainWait(ended, refusal error) error {
	if refusal == nil {
		return ended
	}
	return fmt.Errorf("%w, after waiting for a lock (%s)", ended, refusal.Error())
}

// awaitTurn waits for the lock that an ErrBusy is about, or for pause if that lock cannot be seen from here.
func awaitTurn(ctx context.Context, refusal error, pause time.Duration) error {
	if busy, ok := errors.AsType[*BusyError](refusal); ok {
		return wait.AtMost(ctx, busy.Released, wait.Jitter(max(busyWait, pause)))
	}
	return wait.Sleep(ctx, wait.Jitter(pause))
}
