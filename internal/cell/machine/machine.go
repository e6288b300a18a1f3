// Package machine holds the rules of a cell: what may commit, who waits for whom, what is decided, and what a read may see.
//
// It does no I/O, starts no goroutine, takes no lock and reads no clock. Requests and timestamps go in, with what the
// caller has read from the LSM through Rows and Versions. Records for the log and Effects for the LSM come out.
//
// A State is what the log determines, and is the same wherever the log is replayed. A Machine is a writer's State,
// with what only the writer knows: the records that the LSM still lacks, and the claims.
//
// A writer takes a request through these steps, each under its lock but for the second:
//
//  1. Bookmark, and Recall what memory knows of the request.
//  2. Load the rest from the LSM.
//  3. Mint a timestamp, Judge the request, and Append the verdict's record, all in one hold of the lock. Then Release.
//  4. Once the record is durable and the LSM has its Effects, call Applied, and reply.
package machine

import (
	"cmp"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/invariant"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/storage/wal"
)

// A Machine judges a writer's requests, each against all before it, durable or not. It is not safe for concurrent use.
type Machine struct {
	cell   uint64
	state  *State
	recent *recent
	claims claims
	// written is at or above every version's revision, and the end of every gap.
	written hlc.Timestamp
	audit   audit
}

// New takes over a state of which the LSM has everything. memory says how many bytes its caches may take.
func New(cell uint64, state *State, memory func() int64) *Machine {
	return &Machine{cell: cell, state: state, recent: newRecent(memory), claims: newClaims(), written: state.clock}
}

// Effects are what one batch of records does to the LSM. The zero value is ready.
type Effects struct {
	rows    *pebble.Batch
	last    hlc.Timestamp // of the records
	reveals hlc.Timestamp
	expires hlc.Timestamp

	// For recent:
	keys      []string
	ids       []kernel.ID
	bookmarks int
	applied   bool
}

// Finish returns the writes to the LSM, once the batch takes no more records. It needs no lock.
// next is the first slot of the log that may have later records.
func (e *Effects) Finish(next wal.Position) (*pebble.Batch, error) {
	rows := e.rows
	e.rows = nil // a bookmark may keep e for long
	return rows, markPosition(rows, next, e.last)
}

// Reveals returns what the revealed mark must rise to once the batch is durable, and before it is acknowledged.
func (e *Effects) Reveals() hlc.Timestamp { return e.reveals }

// Expires returns the lowest deadline that the batch gives to a key, or 0.
func (e *Effects) Expires() hlc.Timestamp { return e.expires }

// Keys returns those that the batch writes, sorted. They are good until Applied.
func (e *Effects) Keys() []string {
	slices.Sort(e.keys)
	return e.keys
}

// Append makes r the log's next record, and adds what it does to e. now is above every timestamp that the machine has seen.
// Later requests are judged as if r were durable: if it is lost, so are they, since the log has no holes.
func (m *Machine) Append(r *Record, now hlc.Timestamp, e *Effects) error {
	r.at = now
	if invariant.Enabled {
		m.audit.checkAppend(m.state, r)
	}
	if e.rows == nil {
		e.rows = new(pebble.Batch)
	}
	changes, revision, err := m.state.step(r, e.rows)
	if err != nil {
		return err
	}
	e.last = r.at
	for _, change := range changes {
		if change.Effective() {
			m.recent.addWrite(e, change, revision, r)
			m.written = max(m.written, revision)
		}
		if change.Expires != 0 {
			e.expires = min(cmp.Or(e.expires, hlc.Max), change.Expires)
		}
	}
	if r.decides() {
		m.recent.addDecision(e, r.id, decisionAt(revision))
	}
	// The revealed mark is where etcd's clients read, so it must not fall behind the horizon.
	e.reveals = max(e.reveals, r.horizon.Versions)
	if r.kind == commitRecord && !r.internal {
		e.reveals = r.at
	}
	return nil
}

// Applied notes that a batch is durable, and that the LSM has its effects. Batches come in the order of the log.
func (m *Machine) Applied(e *Effects) {
	if invariant.Enabled {
		m.audit.checkApplied(e)
	}
	m.recent.markApplied(e)
}

// State returns the state after the last record, durable or not. The caller only reads it.
func (m *Machine) State() *State { return m.state }
