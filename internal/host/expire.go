package host

import (
	"context"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
)

// expiryGap lets keys that expire one after another share a commit. The Go API shows none of them meanwhile.
const expiryGap = 500 * time.Millisecond

// startExpiring deletes a cell's keys as their deadlines pass, until stop has returned.
func (h *Host) startExpiring(ctx context.Context, info catalog.Cell, writer *cell.Cell) (stop func()) {
	if h.Departure != "" {
		return func() {} // a mover gives out no revision
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for deadlines := writer.Deadlines(); deadlines.Await(ctx) == nil; {
			more, err := deadlines.DeleteExpired(ctx)
			if err != nil && !kv.GaveWay(err) && ctx.Err() == nil && writer.Err() == nil {
				h.Logger.Warn("keys that have expired are not deleted yet", "cell", info.ID, "error", err)
			}
			if (!more || err != nil) && wait.Sleep(ctx, expiryGap) != nil {
				return
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}
