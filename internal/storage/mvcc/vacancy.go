package mvcc

import (
	"bytes"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// A Vacancy is a run of deleted keys. They stay in the tables for the retention, so a scan that did not know of
// the run would pay for each of them again: see TestAScanPassesDeletedKeysOnce.
type Vacancy struct {
	// Keys have an End. None of them has a value at Since, nor a later version.
	Keys  span.Span
	Since hlc.Timestamp
	// Deleted is at least how many of them have versions.
	Deleted int
}

// A FindVacancy returns the first that a scan of rest comes to. It must allow for every write up to the scan's snapshot.
type FindVacancy func(rest span.Span, reverse bool) (Vacancy, bool)

// minVacancy is how many deleted keys in a row are worth remembering.
const minVacancy = 4

// A survey joins what one scan passes into vacancies.
type survey struct {
	found []Vacancy
	// run is made of so many pieces, which are single keys and known vacancies. It has no End before the first.
	run    Vacancy
	pieces int
	// anchored is set if the run starts where the scan does, and not at its first piece.
	anchored bool
}

func (s *survey) startAt(key []byte) {
	s.run.Keys.Start = key
	s.anchored = true
}

// add takes a piece that follows the last with no key in between.
func (s *survey) add(piece Vacancy) {
	keys := &s.run.Keys
	if s.pieces == 0 && !s.anchored || bytes.Compare(piece.Keys.Start, keys.Start) < 0 {
		keys.Start = piece.Keys.Start
	}
	if bytes.Compare(piece.Keys.End, keys.End) > 0 {
		keys.End = piece.Keys.End
	}
	s.run.Since = max(s.run.Since, piece.Since)
	s.run.Deleted = min(s.run.Deleted+piece.Deleted, math.MaxInt32)
	s.pieces++
}

// end is called at a key that may have a value.
func (s *survey) end() {
	if s.pieces > 1 && s.run.Deleted >= minVacancy {
		s.run.Keys.Start = bytes.Clone(s.run.Keys.Start)
		s.found = append(s.found, s.run)
	}
	*s = survey{found: s.found}
}

// shortcuts tell one scan what it may jump over.
type shortcuts struct {
	reader pebble.Reader
	query  kv.Query
	at     hlc.Timestamp
	find   FindVacancy

	// next is the vacancy that the scan is in, or comes to. It is the zero Vacancy before the first look.
	next      Vacancy
	exhausted bool
	// vacant is the parts of next that have no value at the snapshot, once examined is set.
	vacant   span.Set
	examined bool
	// entries counts those of the index that have been read.
	entries int
}

// around returns the keys around one that have no value at the snapshot, if it knows of any. Keys come in the order of the scan.
func (k *shortcuts) around(key []byte) (_ Vacancy, ok bool, err error) {
	if !k.exhausted && k.hasPassed(key) {
		next, found := k.find(*remainder(k.query, key), k.query.Reverse)
		k.next = next
		k.exhausted = !found
		k.examined = false
	}
	if k.exhausted || !k.next.Keys.Contains(key) {
		return Vacancy{}, false, nil
	}
	if k.next.Since <= k.at {
		return k.next, true, nil
	}
	if !k.examined {
		k.examined = true
		k.vacant, err = k.examine()
	}
	part, ok := k.vacant.Holding(key)
	return Vacancy{Keys: part, Since: k.next.Since}, ok, err
}

func (k *shortcuts) hasPassed(key []byte) bool {
	switch {
	case k.next.Keys.End == nil:
		return true
	case k.query.Reverse:
		return bytes.Compare(key, k.next.Keys.Start) < 0
	}
	return !k.next.Keys.EndsAfter(key)
}

// examine is for a vacancy that is younger than the snapshot, as that of a busy queue often is. Only the keys that were written in
// between can have a value, and the index names them: see TestAnOlderSnapshotSeesIntoAVacancy. It gives up if that would be no quicker.
func (k *shortcuts) examine() (span.Set, error) {
	limit := min(k.entries+k.next.Deleted, historyEntries)
	var changed [][]byte
	err := walkIndex(k.reader, k.at, k.next.Since, func(_ hlc.Timestamp, key []byte) (bool, error) {
		if k.next.Keys.Contains(key) {
			changed = append(changed, bytes.Clone(key))
		}
		k.entries++
		return k.entries <= limit, nil
	})
	if err != nil || k.entries > limit {
		return nil, err
	}
	slices.SortFunc(changed, bytes.Compare)
	var vacant span.Set
	start := k.next.Keys.Start
	for _, end := range append(changed, k.next.Keys.End) {
		if bytes.Compare(start, end) < 0 {
			vacant = append(vacant, span.Span{Start: start, End: end})
		}
		start = span.Next(end)
	}
	return vacant, nil
}
