package kv

import (
	"context"
	"errors"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kernel"
)

// A Writer commits, wherever the cells are.
type Writer interface {
	// Commit commits r, which writes something. An error is either a kernel.ErrRolledBack or a kernel.ErrUnknown.
	Commit(ctx context.Context, r Request) (hlc.Timestamp, error)
	// Claim keeps younger transactions away from what r reads and writes.
	Claim(ctx context.Context, r Request, limit time.Duration) error
}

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
func Rerun(ctx context.Context, w Writer, attempt func(age hlc.Timestamp) (*Request, error)) error {
	var (
		age     hlc.Timestamp
		claimed *Request
	)
	defer func() {
		if claimed != nil {
			_ = w.Claim(ctx, *claimed, 0) // a claim that is not withdrawn runs out
		}
	}()
	for conflicts := 1; ; conflicts++ {
		started := time.Now()
		request, err := attempt(age)
		if request == nil || !errors.Is(err, ErrConflict) || !errors.Is(err, kernel.ErrRolledBack) {
			return err
		}
		if age = request.Age; conflicts >= claimAfter {
			claimed = request
			if err := w.Claim(ctx, *request, min(minClaim+2*time.Since(started), MaxClaim)); err != nil {
				return kernel.RolledBack(err)
			}
		}
	}
}
