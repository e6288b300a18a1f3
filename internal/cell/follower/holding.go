package follower

import (
	"cmp"
	"maps"
	"slices"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// A Holding is which of a cell's commits a follower had at one moment. It never changes.
type Holding struct {
	Keys span.Span
	// Closed is the revision up to which the follower had them all.
	Closed hlc.Timestamp

	complete hlc.Timestamp
	open     []openStage     // in the order of the log
	ahead    []hlc.Timestamp // sorted
}

type openStage struct {
	at     hlc.Timestamp
	writes func(key []byte) bool
}

// Holding returns what the follower has now.
func (f *Follower) Holding() Holding {
	h := Holding{Keys: f.info.Span, Closed: f.Closed(), complete: f.Complete(), ahead: slices.Sorted(maps.Values(f.copy.ahead))}
	for at, writes := range f.copy.State.StagedWrites {
		h.open = append(h.open, openStage{at, writes})
	}
	slices.SortFunc(h.open, func(a, b openStage) int { return cmp.Compare(a.at, b.at) })
	return h
}

// Has reports whether the follower had a write of the cell.
func (h Holding) Has(write kv.Item) bool {
	if write.Revision > h.complete {
		return slices.Contains(h.ahead, write.Revision)
	}
	// A stage locks its keys, so whatever wrote one of them later is that stage, or came after its end.
	return !slices.ContainsFunc(h.open, func(s openStage) bool { return s.at < write.Revision && s.writes(write.Key) })
}

// Equal reports whether two holdings of a cell have the same commits.
func (h Holding) Equal(other Holding) bool {
	return h.complete == other.complete && slices.Equal(h.ahead, other.ahead) &&
		slices.EqualFunc(h.open, other.open, func(a, b openStage) bool { return a.at == b.at })
}
