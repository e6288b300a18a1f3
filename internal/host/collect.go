package host

import (
	"context"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/garbage"
)

// restTime is how long a collector that has left nothing to come back for spares the bucket its requests, unless a cell splits.
const restTime = 24 * time.Hour

// RunCollector collects garbage whenever this node holds the first cell, until ctx ends. That only saves others the work.
func (h *Host) RunCollector(ctx context.Context) {
	var (
		interval = min(max(time.Duration(h.Catalog.Retention), 5*time.Second), 15*time.Minute)
		cells    int
		due      time.Time
	)
	for wait.Sleep(ctx, interval) == nil {
		if _, err := h.LocalCells()[0].Serving(); err != nil {
			continue
		}
		if cells == len(h.Cells()) && time.Now().Before(due) {
			continue
		}
		cells = len(h.Cells())
		due = time.Time{}
		freed, err := garbage.Collect(ctx, h.Bucket)
		if err == nil && !freed.Inherited {
			due = time.Now().Add(restTime)
		}
		if err != nil && ctx.Err() == nil {
			h.Logger.Warn("old objects are left for the next collection", "error", err)
		} else if freed.Objects > 0 {
			h.Logger.Info("collected old objects", "objects", freed.Objects, "bytes", freed.Bytes)
		}
	}
}
