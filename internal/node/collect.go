package node

import (
	"context"
	"time"

	"github.com/picketdb/picket/internal/garbage"
	"github.com/picketdb/picket/internal/wait"
)

// RunCollector collects garbage whenever this node holds the first cell, until ctx ends. That only saves others the work.
func (c *Core) RunCollector(ctx context.Context) {
	interval := min(max(time.Duration(c.Catalog.Retention), 5*time.Second), 15*time.Minute)
	for wait.Sleep(ctx, interval) == nil {
		if _, err := c.Seats()[0].Serving(); err != nil {
			continue
		}
		if freed, err := garbage.Collect(ctx, c.Bucket); err != nil && ctx.Err() == nil {
			c.Logger.Warn("old objects are left for the next collection", "error", err)
		} else if freed.Objects > 0 {
			c.Logger.Info("collected old objects", "objects", freed.Objects, "bytes", freed.Bytes)
		}
	}
}
