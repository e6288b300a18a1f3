package cell

import (
	"context"
	"fmt"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kv"
)

// pending implements kv.Pending.
type pending struct {
	cell  *Cell
	batch *batch
}

// GetSpeculative is Get that does not wait for the log, so that commits to a hot key can share a PUT. If it returns a
// Pending, the caller shows nothing of the item before that has been awaited, or a Request has committed after it.
func (c *Cell) GetSpeculative(ctx context.Context, key []byte, at hlc.Timestamp) (kv.Item, kv.Pending, error) {
	item, write, err := c.get(ctx, key, at, func(*recentWrite) bool { return true })
	if write == nil || write.decided {
		return item, nil, err
	}
	return item, pending{c, write.batch}, err
}

// Await returns once the write is durable, or an ErrConflict if it may never be.
func (p pending) Await(ctx context.Context) error {
	err := p.cell.hurry(ctx, p.batch)
	if err != nil && ctx.Err() == nil {
		return lost(err)
	}
	return err
}

// Lost is Await that does not wait. It is nil while the write is on its way.
func (p pending) Lost() error {
	select {
	case <-p.batch.done:
		if p.batch.err != nil {
			return lost(p.batch.err)
		}
	default:
	}
	return nil
}

func lost(cause error) error {
	return fmt.Errorf("%w, which was read and may not have committed: %s", kv.ErrConflict, cause.Error())
}

// follow waits for the writes that r has read, but for those in this instance's own log: if they fail, so does all after them.
func (c *Cell) follow(ctx context.Context, r kv.Request) error {
	for _, p := range r.After {
		if write, ok := p.(pending); !ok || write.cell != c {
			if err := p.Await(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}
