package lease

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
)

// TenurePrefix is where the node leases are. It is not beside the heartbeats of
// format 1, where that release deletes whatever is an hour old, though a cell may name it.
const TenurePrefix = "tenures/"

// A Name is what the key of a node lease says, so that one listing shows who is live.
type Name struct {
	// ID is new for each tenure. If a node came back under its old one, its old cells' leases would be valid again
	// while a contender's swap was on its way: see TestTrapADeposedNodeComesBackWhileItsCellIsBeingTaken.
	ID   string
	Node string
	// Address is empty for a process that serves no other.
	Address  string
	Duration time.Duration
}

// Key returns the node lease's object.
func (n Name) Key() string {
	return fmt.Sprintf("%s%s@%s@%s@%s", TenurePrefix, n.ID, n.Node, url.QueryEscape(n.Address), n.Duration)
}

// ParseName reads what Key returns.
func ParseName(key string) (Name, bool) {
	parts := strings.Split(strings.TrimPrefix(key, TenurePrefix), "@")
	if len(parts) != 4 {
		return Name{}, false
	}
	address, addressErr := url.QueryUnescape(parts[2])
	duration, durationErr := time.ParseDuration(parts[3])
	return Name{ID: parts[0], Node: parts[1], Address: address, Duration: duration}, addressErr == nil && durationErr == nil
}

// Completeness says, by cell, up to which timestamp its log in the bucket has every record that it will ever have.
// That stays true whatever becomes of the node that said it.
type Completeness map[uint64]hlc.Timestamp

// A NodeRecord is the stored node lease. No two writes of its holder's are equal.
type NodeRecord struct {
	// Holder is the process, which may have one tenure after another.
	Holder   string         `json:"holder"`
	State    State          `json:"state"`
	Writes   uint64         `json:"writes"`
	Duration codec.Duration `json:"duration"`
	// Expires is set when the lease is marked as Closing. That write moves the object's modification
	// time, which must not give a dead node a new lease: see TestTrapClosingALeaseRenewsIt.
	Expires time.Time `json:"expires,omitzero"`
	// Ceiling is at or above every timestamp that has been used in the tenure.
	Ceiling   hlc.Timestamp `json:"ceiling"`
	Witnesses Witnesses     `json:"witnesses,omitzero"`

	Complete Completeness `json:"complete,omitempty"`
	// Renewal is the longest until Complete is written again. Heartbeat is
	// the longest while it is behind any cell's log, or 0 if the holder does not hurry.
	Renewal   codec.Duration `json:"renewal"`
	Heartbeat codec.Duration `json:"heartbeat,omitzero"`

	// Bolt is where clients reach the node's Bolt door, if it has one. It stays the same throughout the tenure.
	Bolt string `json:"bolt,omitempty"`
}

// StoredFormat implements codec.Versioned.
func (NodeRecord) StoredFormat() int { return format2 }

// Remaining returns how long a node lease, last written at modified, has to run at now. Both are by the bucket's clock.
func (r NodeRecord) Remaining(modified, now time.Time) time.Duration {
	switch r.State {
	case Active:
		return max(0, expiry(modified, r.Duration).Sub(now))
	case Closing:
		return max(0, r.Expires.Sub(now))
	default:
		return 0
	}
}

// ended returns the record of a tenure that has used no timestamp above ceiling.
func (r NodeRecord) ended(ceiling hlc.Timestamp) NodeRecord {
	r.Writes++
	r.State = Ended
	r.Ceiling = min(r.Ceiling, ceiling)
	return r
}

// ReadNode returns a node lease as it is stored. If it has been collected, the error is codec.ErrMissing.
func ReadNode(ctx context.Context, c bucket.Client, key string) (bucket.Text[NodeRecord], error) {
	return bucket.RequireText[NodeRecord](ctx, c, key)
}

// Witnesses are the peers under whose grants a node acts, and that can therefore end its lease early.
type Witnesses struct {
	// Number rises with each change.
	Number  uint64    `json:"number"`
	Members []Witness `json:"members,omitempty"`
	// Quorum is how many of their grants the node needs.
	Quorum int `json:"quorum,omitzero"`
	// Floor is at or above every timestamp that the node used before it needed their grants.
	Floor hlc.Timestamp `json:"floor,omitzero"`
}

// A Witness is one run of a peer. It keeps its grants in memory, so a
// later run does not stand in for it: see TestTrapARestartedWitnessHasForgottenItsGrants.
type Witness struct {
	Holder  string `json:"holder"`
	Address string `json:"address"`
}

// Blockers is how many members have one in common with every quorum.
func (w Witnesses) Blockers() int { return len(w.Members) - w.Quorum + 1 }

// Has reports whether a process is a member.
func (w Witnesses) Has(holder string) bool {
	return slices.ContainsFunc(w.Members, func(member Witness) bool { return member.Holder == holder })
}
