package cell

import (
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/wal"
)

// adopt returns the records that a view's tail has beyond the log, which has been replayed.
func (c *Cell) adopt(view wal.View, tail []replica.Batch) (records codec.Encoder, err error) {
	end := c.state.clock
	for _, b := range tail {
		if b.Last <= end {
			continue
		} else if b.Previous != end {
			return nil, codec.Damaged(c.log.Key(c.next), errors.New("it is missing, and the replicas have what came after it"))
		}
		records, end = append(records, b.Records...), b.Last
	}
	if view.LossAccepted {
		c.Logger.Warn("going on without some replicas, as an operator has allowed", "view", view.ID,
			"commits_may_be_lost_after", end.Time().Format(time.RFC3339Nano))
		c.clock.Observe(end)
		(&record{kind: lossRecord, at: c.clock.Now()}).encode(&records)
	}
	return records, nil
}

// lead makes the cell the primary of its replicas, if the node has any.
func (c *Cell) lead() {
	c.primary = c.Replicas.Lead(replica.Writer{
		Cell: c.info.ID, Term: c.term, Generation: c.lease.Generation(), Stored: c.state.clock, Flush: c.flushLog,
		OnSynced: func() { c.synced.Raise(); c.flush.Raise() }, OnResume: c.OnResume,
	})
	if c.primary == nil {
		return
	}
	c.pipeline.Go(func() {
		if err := c.primary.Run(c.life, c.io); err != nil {
			c.halt(fmt.Errorf("change the view: %w", err))
		}
	})
}

// Replication is how a cell's commits become durable at present.
type Replication struct {
	// View is nil while the bucket acknowledges them.
	View *wal.View
	// Lag is the age of the oldest batch that the bucket lacks.
	Lag time.Duration
}

// Replication makes no request.
func (c *Cell) Replication() Replication {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := Replication{View: c.primary.View()}
	if oldest := c.uploads.oldest(); len(oldest.batches) > 0 {
		r.Lag = time.Since(oldest.opened)
	}
	return r
}
