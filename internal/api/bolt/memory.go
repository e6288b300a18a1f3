package bolt

import (
	"golang.org/x/sync/semaphore"
)

const (
	// requestMemory bounds a request's message and its decoded values, and doorMemory those of all
	// connections together, with what their statements keep.
	requestMemory = 128 << 20
	doorMemory    = 1 << 30
	// freeMemory of each request is not counted, so that large ones cannot keep small ones out.
	freeMemory = 64 << 10
)

var (
	errHeavyRequest = refusal(codeArgument, "the parameters take more than %d MiB of memory: send them in smaller batches", requestMemory>>20)
	errNoRoom       = refusal(codeNoRoom, "the node has no room for another large request at present")
)

// A share is one request's part of the door's memory. It is for one goroutine at a time.
type share struct {
	pool        *semaphore.Weighted
	used, taken int
	// peak is the part of used that is its statement's.
	peak int
}

// reserve does not wait, since two requests that each held a part could wait for each other.
func (s *share) reserve(size int) error {
	if s.used+size > requestMemory {
		return errHeavyRequest
	}
	return s.grow(size)
}

// cover reserves for the request's statement, which has a limit of its own, and may run several times.
func (s *share) cover(peak int) error {
	growth := max(0, peak-s.peak)
	s.peak += growth
	return s.grow(growth)
}

func (s *share) grow(size int) error {
	s.used += size
	lacking := s.used - freeMemory - s.taken
	if lacking <= 0 {
		return nil
	}
	step := max(lacking, freeMemory)
	granted := s.pool.TryAcquire(int64(step))
	if !granted {
		return errNoRoom
	}
	s.taken += step
	return nil
}

// handOver moves what has been reserved to another share, for values that outlast their request.
func (s *share) handOver() *share {
	moved := *s
	*s = share{pool: s.pool}
	return &moved
}

func (s *share) release() {
	if s.taken > 0 {
		s.pool.Release(int64(s.taken))
	}
	*s = share{pool: s.pool}
}
