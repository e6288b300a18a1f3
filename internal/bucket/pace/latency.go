package pace

import (
	"sync"
	"time"
)

// The bounds on how long a small request may be silent before its first hedge.
const (
	shortestSilence = 150 * time.Millisecond
	unknownSilence  = 500 * time.Millisecond // before any answer has been seen
	longestSilence  = 4 * time.Second
)

// A latency estimates how long one kind of small request takes, as TCP does a round trip (RFC 6298). The zero value knows nothing.
type latency struct {
	mu              sync.Mutex
	known           bool
	mean, deviation time.Duration
}

// limit returns a time within which nearly all such requests are answered.
func (l *latency) limit() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.limitLocked()
}

func (l *latency) limitLocked() time.Duration {
	if !l.known {
		return unknownSilence
	}
	return min(max(2*l.mean+4*l.deviation, shortestSilence), longestSilence)
}

func (l *latency) observe(took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// One answer after a long stall would otherwise turn hedging off for the dozens of requests
	// that follow. If the bucket stays slow, the limit still catches up within a few answers.
	took = min(took, l.limitLocked())
	if !l.known {
		l.known, l.mean, l.deviation = true, took, took/4
		return
	}
	l.deviation += ((took - l.mean).Abs() - l.deviation) / 4
	l.mean += (took - l.mean) / 8
}
