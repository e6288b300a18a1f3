package pace

import (
	"sync"
	"time"
)

const (
	maxSavedHedges   = 20
	hedgesPerRequest = 0.05
	// A process that sends little, or whose requests are all stuck, earns hedges by waiting.
	hedgesPerSecond = 1
)

// A budget keeps hedges from multiplying the load on a bucket that is slow for all requests.
type budget struct {
	mu      sync.Mutex
	saved   float64
	counted time.Time // up to when the time has been added to saved
}

func newBudget() *budget { return &budget{saved: maxSavedHedges, counted: time.Now()} }

// earn counts a request.
func (b *budget) earn() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.saved = min(b.saved+hedgesPerRequest, maxSavedHedges)
}

// spend takes one hedge, and reports whether there was one.
func (b *budget) spend() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.saved = min(b.saved+now.Sub(b.counted).Seconds()*hedgesPerSecond, maxSavedHedges)
	b.counted = now
	if b.saved < 1 {
		return false
	}
	b.saved--
	return true
}
