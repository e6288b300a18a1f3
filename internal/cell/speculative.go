package cell

import (
	"context"
	"fmt"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/cell/machine"
	"github.com/picketdb/picket/internal/kv"
)

// GetSpeculative is Get that does not wait for the log, so that commits to a hot key can share a PUT. If it returns a
// Pending, the caller shows nothing of the item before that has been awaited, or a Request has committed after it.
// Otherwise it could show a write that is then lost: see TestTrapAnUpdateBuildsOnAWriteThatIsLost.
func (c *Cell) GetSpeculative(ctx context.Context, key []byte, at hlc.Timestamp) (kv.Item, kv.Pending, error) {
	item, unapplied, err := c.get(ctx, key, at, machine.SpeculativeRead)
	if unapplied == nil {
		return item, nil, err
	}
	return item, pending{log: c.log, batch: unapplied}, err
}

// pending is a write that a speculative read has seen. It implements kv.Pending.
type pending struct {
	log   *commitLog
	batch *batch
}

// Await returns once the write is durable, or an ErrConflict if it may never be.
func (p pending) Await(ctx context.Context) error {
	err := p.log.Hurry(ctx, p.batch)
	if err != nil && ctx.Err() == nil {
		return lost(err)
	}
	return err
}

// Lost is Await that does not wait. It is nil while the write is on its way.
func (p pending) Lost() error {
	if err := p.batch.Err(); err != nil {
		return lost(err)
	}
	return nil
}

func lost(cause error) error {
	return fmt.Errorf("%w, which was read and may not have committed: %s", kv.ErrConflict, cause.Error())
}

// awaitOtherLogs waits for the writes that a request has read, but for those in the
// log that it is about to enter: if they fail, so does all after them.
func awaitOtherLogs(ctx context.Context, writes []kv.Pending, own *commitLog) error {
	for _, write := range writes {
		if p, ok := write.(pending); ok && p.log == own {
			continue
		}
		if err := write.Await(ctx); err != nil {
			return err
		}
	}
	return nil
}
