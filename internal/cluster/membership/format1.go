package membership

import (
	"context"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/placement"
)

// An oldHeartbeat shows this node to those of format 1's release, for as long as the store has that format.
type oldHeartbeat struct {
	*Presence
	// written is set while the bucket may have it.
	written bool
}

func (h *oldHeartbeat) object() placement.Heartbeat {
	return placement.Heartbeat{Node: h.Roster.self, Interval: h.Heartbeat}
}

// keep raises the store's format if it can, and otherwise writes the heartbeat.
func (h *oldHeartbeat) keep(ctx context.Context, tenure *lease.Tenure) error {
	if h.written {
		h.upgrade(ctx)
	}
	if !h.Host.Holder.KeepsFormat1() {
		h.remove()
		return nil
	}
	// A heartbeat in flight is seen through, or it could land after the request that removes it.
	lingering, stop := wait.Linger(ctx, h.Heartbeat)
	defer stop()
	h.written = true
	return h.object().Write(lingering, h.Host.Bucket, tenure.Completeness())
}

func (h *oldHeartbeat) remove() {
	if !h.written {
		return
	}
	h.written = false
	ctx, cancel := context.WithTimeout(h.Tasks.Context(), h.Heartbeat)
	defer cancel()
	if err := h.object().Remove(ctx, h.Host.Bucket); err != nil {
		h.Host.Logger.Warn("the heartbeat is left to run out", "error", err)
	}
}

// upgrade looks at the format also while an old node is about, since another node may have raised it just before that came.
func (p *Presence) upgrade(ctx context.Context) {
	p.Host.Upgrade(ctx, len(p.Roster.snapshot().listed.old) > 0 || p.Greeter.heardOldNode(p.Heartbeat))
}
