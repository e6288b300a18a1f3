package sim

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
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
	id, client string
	start, end moment
	viaEtcd    bool
	// stale is set if it did not ask for the latest snapshot, and speculative if it may have read writes that were then lost.
	stale, speculative bool
	snapshot           int64
	// An empty value is a key that has none, or a delete.
	reads, writes map[string]string
	revision      int64
	err           error
	// answers are what the database said of it, if its outcome was unknown. The last is from after the run.
	answers []answer
}

// An answer is what DB.Outcome returned.
type answer struct {
	revision int64
	err      error
}

func ask(ctx context.Context, db *picket.DB, unknown *picket.UnknownError) answer {
	revision, err := db.Outcome(ctx, unknown.ID)
	return answer{revision, err}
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

// A logEntry is what a process has logged. It is left out of the hash, since it may name the host.
type logEntry string

func (e logEntry) String() string { return string(e) }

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
	h.add(line{at, remark(fmt.Sprintf("--- %s: %s", at.time, fmt.Sprintf(format, args...)))})
}

func (h *history) add(l line) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lines = append(h.lines, l)
}

// logger returns one whose entries go into the history, under a machine's name.
func (h *history) logger(name string) *slog.Logger {
	withoutTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	return slog.New(slog.NewTextHandler(logWriter{h, name}, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
}

type logWriter struct {
	history *history
	name    string
}

func (w logWriter) Write(entry []byte) (int, error) {
	at := w.history.now()
	w.history.add(line{at, logEntry(fmt.Sprintf("    %s: %s logs %s", at.time, w.name, bytes.TrimSpace(entry)))})
	return len(entry), nil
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
	end := h.now()
	h.mu.Lock()
	defer h.mu.Unlock()
	o.end, o.revision, o.err = end, revision, err
}

// someRevision returns the revision of an earlier operation, or 0.
func (h *history) someRevision(d *dice) int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.operations) == 0 {
		return 0
	}
	if o := oneOf(d, h.operations...); o.err == nil {
		return o.revision
	}
	return 0
}

func (h *history) sighted(revision int64) {
	at := h.now()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sightings = append(h.sightings, &operation{id: "an event", client: "a watch", end: at, revision: revision})
}

// render returns the history as text, with its hash.
func (h *history) render() (string, []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	slices.SortStableFunc(h.lines, func(a, b line) int { return cmp.Compare(a.at.order, b.at.order) })
	var text strings.Builder
	hash := sha256.New()
	for _, l := range h.lines {
		row := l.text.String() + "\n"
		text.WriteString(row)
		if _, logged := l.text.(logEntry); !logged {
			hash.Write([]byte(row))
		}
	}
	return text.String(), hash.Sum(nil)
}

// logged counts the entries of the nodes' logs that have all of some texts.
func (h *history) logged(texts ...string) (n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, l := range h.lines {
		entry, ok := l.text.(logEntry)
		lacks := func(text string) bool { return !strings.Contains(string(entry), text) }
		if ok && !slices.ContainsFunc(texts, lacks) {
			n++
		}
	}
	return n
}

// tally counts how the operations ended.
func (h *history) tally(counts map[string]int) {
	for _, o := range h.operations {
		switch {
		case o.err == nil:
			counts["operations that succeeded"]++
		case o.doubtful():
			counts["commits that ended unknown"]++
		default:
			counts["operations that failed"]++
		}
	}
}
