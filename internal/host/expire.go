package host

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
)

const (
	// expiryGap lets keys that expire one after another share a commit. The Go API shows none of them meanwhile.
	expiryGap = 500 * time.Millisecond
	// expiryTimeout bounds the wait for a key that has been reserved since it was found.
	expiryTimeout = 5 * time.Second
)

// startExpiring deletes a cell's keys as their deadlines pass, until stop has returned.
func (h *Host) startExpiring(ctx context.Context, info catalog.Cell, writer *cell.Cell) (stop func()) {
	if h.Departure != "" {
		return func() {} // a mover gives out no revision
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for deadlines := writer.Deadlines(); deadlines.Await(ctx) == nil && !h.Draining(); {
			more, err := h.deleteExpired(ctx, deadlines)
			if err != nil && !kv.LostConflict(err) && ctx.Err() == nil && writer.Err() == nil && !h.Draining() {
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

// deleteExpired deletes just the versions that it has found. A key may have been put again since,
// with a later deadline or none: see TestTrapAKeyIsPutAgainWhileItsExpiryIsOnItsWay.
func (h *Host) deleteExpired(ctx context.Context, deadlines *cell.Deadlines) (more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, expiryTimeout)
	defer cancel()
	items, more, err := deadlines.Expired(ctx)
	if len(items) == 0 {
		return more, err
	}
	slices.SortFunc(items, func(a, b kv.Item) int { return bytes.Compare(a.Key, b.Key) })
	now := h.Clock().Now()
	r := kv.Request{Age: now, Snapshot: now}
	for _, item := range items {
		r.Writes = append(r.Writes, kv.Write{Key: item.Key, Delete: true, Expect: &item.Revision})
	}
	r.Reads = r.WrittenKeys()
	_, err = h.Commit(ctx, r)
	return more, err
}
