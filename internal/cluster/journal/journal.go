// Package journal is a node's memory of its last minutes, for the status page.
package journal

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/bucket"
)

// Seconds is how many a journal keeps.
const Seconds = 300

const maxEvents = 32

// A Second is what a node did in one.
type Second struct {
	Unix int64
	// Commits are those that it coordinated, and that succeeded. They took Total, and the slowest took Longest.
	Commits        int
	Total, Longest time.Duration
	// Writes are PUTs and LISTs, which cost the same. A DELETE is free.
	Writes, Reads int
}

// An Event is something that an operator may wish to know of. Its text has the node as its subject.
type Event struct {
	At   time.Time
	Text string
}

// A Journal is safe for concurrent use. The zero value is ready.
type Journal struct {
	mu      sync.Mutex
	seconds []Second
	events  []Event
	heard   map[string]Contact // by the peer's name
}

func (j *Journal) count(add func(*Second)) {
	now := time.Now().Unix()
	j.mu.Lock()
	defer j.mu.Unlock()
	if n := len(j.seconds); n == 0 || j.seconds[n-1].Unix != now {
		j.seconds = append(j.seconds[max(0, n-Seconds):], Second{Unix: now})
	}
	add(&j.seconds[len(j.seconds)-1])
}

// Commit counts one.
func (j *Journal) Commit(took time.Duration) {
	j.count(func(s *Second) {
		s.Commits++
		s.Total += took
		s.Longest = max(s.Longest, took)
	})
}

// Request counts one to the bucket.
func (j *Journal) Request(kind bucket.Kind) {
	j.count(func(s *Second) {
		switch kind {
		case bucket.KindPut, bucket.KindList:
			s.Writes++
		case bucket.KindGet:
			s.Reads++
		case bucket.KindDelete:
		}
	})
}

// Note records an event.
func (j *Journal) Note(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.events = append(j.events[max(0, len(j.events)-maxEvents):], Event{time.Now(), fmt.Sprintf(format, args...)})
}

// Read returns copies, oldest first. A second in which nothing happened is left out.
func (j *Journal) Read() ([]Second, []Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.seconds), slices.Clone(j.events)
}
