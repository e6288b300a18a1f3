package host

import (
	"errors"
	"time"

	"github.com/picketdb/picket/internal/kv"
)

const (
	firstBackoff, maxBackoff = 2 * time.Second, time.Minute
)

// A Gate paces the reopening of a cell. It says nothing of who should hold it.
type Gate struct {
	Heartbeat time.Duration
	backoff   time.Duration
}

// After returns how long to wait after a cell has stopped or failed to open.
func (g *Gate) After(err error) time.Duration {
	// In one heartbeat the node learns whether it is still meant to hold the cell.
	if errors.Is(err, kv.ErrFenced) {
		g.backoff = 0
		return g.Heartbeat
	}
	g.backoff = min(max(2*g.backoff, firstBackoff), maxBackoff)
	return g.backoff
}

// Served notes how long the cell was open. One that fails as soon as it opens keeps backing off.
func (g *Gate) Served(d time.Duration) {
	if d >= g.backoff {
		g.backoff = 0
	}
}
