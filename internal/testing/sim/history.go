package sim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
)

// An operation is one attempt at a transaction.
type operation struct {
	id, client    string
	start, end    moment
	viaEtcd       bool
	snapshot      int64
	reads, writes map[string]string
	revision      int64
	err           error
	// What the log says in the end, of one whose outcome was unknown.
	settled    int64
	settledErr error
}

func (o *operation) at() hlc.Timestamp { return hlc.Timestamp(o.snapshot) }

// doubtful reports whether its client cannot know if it committed.
func (o *operation) doubtful() bool {
	return len(o.writes) > 0 && (errors.Is(o.err, picket.ErrUnknown) || errors.Is(o.err, errCrashed))
}

func sortedKeys(m map[string]string) []string { return slices.Sorted(maps.Keys(m)) }

// lastOf shortens a list to its last element, which names the rest.
func lastOf(list string) string { return list[strings.LastIndex(list, " ")+1:] }

func (o *operation) String() string {
	var reads []string
	for _, key := range sortedKeys(o.reads) {
		reads = append(reads, key+":"+lastOf(o.reads[key]))
	}
	text := fmt.Sprintf("%s by %s, %s to %s, at %d: reads %v", o.id, o.client, o.start.time, o.end.time, o.snapshot, reads)
	if len(o.writes) > 0 {
		text += fmt.Sprint(" writes ", sortedKeys(o.writes))
	}
	if o.err != nil {
		return text + " fails: " + strings.ReplaceAll(o.err.Error(), "\n", "; ")
	}
	return fmt.Sprint(text, " returns ", o.revision)
}

// A moment orders events, of which many share one instant of virtual time.
type moment struct {
	order int64
	time  time.Duration
}

type line struct {
	at   moment
	text fmt.Stringer
}

type remark string

func (r remark) String() string { return string(r) }

type history struct {
	began time.Time

	mu         sync.Mutex
	events     int64
	operations []*operation
	// sightings are the revisions that watches have shown.
	sightings []*operation
	lines     []line
}

func newHistory() *history { return &history{began: time.Now()} }

func (h *history) now() moment {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events++
	return moment{h.events, time.Since(h.began).Round(100 * time.Microsecond)}
}

func (h *history) note(format string, args ...any) {
	at := h.now()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lines = append(h.lines, line{at, remark(fmt.Sprintf("--- %s: %s", at.time, fmt.Sprintf(format, args...)))})
}

func (h *history) begin(client string, start moment, snapshot int64) *operation {
	h.mu.Lock()
	defer h.mu.Unlock()
	o := &operation{
		id: fmt.Sprint("t", len(h.operations)), client: client, start: start, snapshot: snapshot,
		reads: map[string]string{}, writes: map[string]string{},
	}
	h.operations, h.lines = append(h.operations, o), append(h.lines, line{start, o})
	return o
}

func (h *history) finish(o *operation, revision int64, err error) {
	o.end, o.revision, o.err = h.now(), revision, err
}

func (h *history) sighted(revision int64) {
	at := h.now()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sightings = append(h.sightings, &operation{id: "an event", client: "a watch", end: at, revision: revision})
}

func (h *history) String() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	slices.SortStableFunc(h.lines, func(a, b line) int { return cmp.Compare(a.at.order, b.at.order) })
	var text strings.Builder
	for _, l := range h.lines {
		text.WriteString(l.text.String() + "\n")
	}
	return text.String()
}

// A Summary counts how a run's operations ended, and what else it got done.
type Summary struct{ Succeeded, Failed, Unknown, Splits, Listings, Backups int }

// Add counts another run in.
func (s *Summary) Add(other Summary) {
	s.Succeeded += other.Succeeded
	s.Failed += other.Failed
	s.Unknown += other.Unknown
	s.Splits += other.Splits
	s.Listings += other.Listings
	s.Backups += other.Backups
}

func (h *history) summary() (s Summary) {
	for _, o := range h.operations {
		switch {
		case o.err == nil:
			s.Succeeded++
		case o.doubtful():
			s.Unknown++
		default:
			s.Failed++
		}
	}
	return s
}
