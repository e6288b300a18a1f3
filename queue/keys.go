package queue

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/picketdb/picket"
)

var errMalformed = errors.New("the queue holds something that it did not write")

func malformed(key []byte) error {
	return fmt.Errorf("%w: correct or delete the key %.200q", errMalformed, key)
}

// An instant is a time by the database's clock, in the units of revisions.
type instant int64

const (
	instantsPerMillisecond = 8192
	instantDigits          = 16
	// never is above every revision.
	never instant = 1 << 53
)

func now(tx *picket.Tx) instant { return instant(tx.Revision()) }

// add rounds up, so that no time limit ends early.
func (t instant) add(d time.Duration) instant {
	return min(t+instant(d.Milliseconds()+1)*instantsPerMillisecond, never)
}

func (t instant) sub(u instant) time.Duration {
	return time.Duration((t-u)/instantsPerMillisecond) * time.Millisecond
}

func (t instant) String() string { return fmt.Sprintf("%0*d", instantDigits, int64(t)) }

func parseInstant(text string) (t instant, ok bool) {
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil || len(text) != instantDigits {
		return 0, false
	}
	return instant(n), true
}

var nameEscaper = strings.NewReplacer("%", "%25", "/", "%2F")

func (q Queue) key(rest string) []byte { return []byte("queue/" + q.escapedName + "/" + rest) }

func (q Queue) headKey() []byte               { return q.key("head") }
func (q Queue) floorKey() []byte              { return q.key("floor") }
func (q Queue) readyKey(ticket string) []byte { return q.key("ready/" + ticket) }
func (q Queue) takenKey(ticket string) []byte { return q.key("taken/" + ticket) }
func (q Queue) failedKey(id string) []byte    { return q.key("failed/" + id) }

func (q Queue) scheduleKey(due instant, ticket string) []byte {
	return q.key("schedule/" + due.String() + "/" + ticket)
}

// lastPart returns the ticket or the ID that ends a key.
func lastPart(key []byte) string { return string(key[bytes.LastIndexByte(key, '/')+1:]) }

// dueAt returns the time in a schedule key. For any other key, ok is false.
func (q Queue) dueAt(key []byte) (due instant, ok bool) {
	rest, scheduled := bytes.CutPrefix(key, q.key("schedule/"))
	text, _, _ := strings.Cut(string(rest), "/")
	due, ok = parseInstant(text)
	return due, ok && scheduled
}

// readySince returns the revision in a ticket.
func readySince(ticket string) instant {
	text, _, _ := strings.Cut(ticket, "-")
	since, _ := parseInstant(text) // 0 is a safe answer for what is no ticket
	return since
}

// ready returns the keys of the jobs that were made ready from one time through another.
func (q Queue) ready(from, through instant) picket.Range {
	return picket.Range{Start: q.readyKey(from.String()), End: q.readyKey((through + 1).String())}
}

// scheduled returns the schedule keys from one time through another.
func (q Queue) scheduled(from, through instant) picket.Range {
	return picket.Range{Start: q.scheduleKey(from, ""), End: q.scheduleKey(through+1, "")}
}

// watched returns the ready keys and the schedule keys, which lie side by side.
func (q Queue) watched() picket.Range {
	return picket.Range{Start: q.readyKey(""), End: q.scheduled(0, never).End}
}

// A record is a job as it is stored.
type record struct {
	ID       string  `json:"id,omitempty"`
	Attempts int     `json:"attempts,omitempty"`
	Due      instant `json:"due,omitempty"`
	Error    string  `json:"error,omitempty"`
	payload  []byte
}

func (r record) encode() []byte {
	header, _ := json.Marshal(r) // strings and numbers cannot fail
	return append(append(header, '\n'), r.payload...)
}

func decode(key, value []byte) (r record, _ error) {
	header, payload, found := bytes.Cut(value, []byte("\n"))
	if !found || json.Unmarshal(header, &r) != nil {
		return r, malformed(key)
	}
	r.payload = payload
	return r, nil
}

func read(tx *picket.Tx, key []byte) (record, error) {
	value, err := tx.Get(key)
	if err != nil {
		return record{}, err
	}
	return decode(key, value)
}
