package journal

import (
	"maps"
	"time"

	"github.com/picketdb/picket/internal/storage/lease"
)

// Memory is how long a journal remembers a peer that it no longer hears, at least.
const Memory = time.Hour

// A Contact is the last that a node has heard from the peers of one name.
//
// A node that stops cleanly deletes its lease, and the lease of an earlier run that died stays in the store.
// So only a Contact shows that the name has been back: see TestADeadNodeIsNamedUntilItsNameIsBack.
type Contact struct {
	// Tenure is the id of the peer's tenure. Ids sort by when their tenures began.
	Tenure string
	At     time.Time
}

// Hear records that a peer has answered. Joined processes are left out, since their names never come back.
func (j *Journal) Hear(tenure lease.Name) {
	if lease.IsJoined(tenure.Node) {
		return
	}
	now := time.Now()
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.heard == nil {
		j.heard = map[string]Contact{}
	}
	if _, known := j.heard[tenure.Node]; !known {
		maps.DeleteFunc(j.heard, func(_ string, c Contact) bool { return now.Sub(c.At) > Memory })
	}
	j.heard[tenure.Node] = Contact{Tenure: tenure.ID, At: now}
}

// Heard returns a copy of the contacts, by the peer's name.
func (j *Journal) Heard() map[string]Contact {
	j.mu.Lock()
	defer j.mu.Unlock()
	return maps.Clone(j.heard)
}
