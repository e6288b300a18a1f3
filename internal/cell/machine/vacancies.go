package machine

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/tidwall/btree"

	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

// vacancyOverhead is what a vacancy takes beside its keys.
const vacancyOverhead = 160

// vacancies are the runs of deleted keys that scans have come across. No two overlap. To forget one costs only time.
type vacancies struct {
	byEnd btree.Map[string, *vacancy]
	bytes int64
	limit func() int64
	uses  uint64
}

type vacancy struct {
	mvcc.Vacancy
	lastUse uint64
}

func (v *vacancy) size() int64 { return int64(len(v.Keys.Start) + 2*len(v.Keys.End) + vacancyOverhead) }

// first returns the lowest that has a key at or above start, or nil.
func (all *vacancies) first(start []byte) (first *vacancy) {
	all.byEnd.Ascend(string(start), func(_ string, v *vacancy) bool {
		if v.Keys.EndsAfter(start) {
			first = v
		}
		return first == nil
	})
	return first
}

// last returns the highest that has a key below end, or nil. An empty end is no bound.
func (all *vacancies) last(end []byte) (last *vacancy) {
	if len(end) == 0 {
		_, last, _ = all.byEnd.Max()
		return last
	}
	if v := all.first(end); v != nil && bytes.Compare(v.Keys.Start, end) < 0 {
		return v
	}
	all.byEnd.Descend(string(end), func(_ string, v *vacancy) bool {
		last = v
		return false
	})
	return last
}

func (all *vacancies) insert(v vacancy) {
	if bytes.Compare(v.Keys.Start, v.Keys.End) < 0 {
		all.byEnd.Set(string(v.Keys.End), &v)
		all.bytes += v.size()
	}
}

func (all *vacancies) remove(v *vacancy) {
	all.byEnd.Delete(string(v.Keys.End))
	all.bytes -= v.size()
}

// cutOut takes keys, which have an End, out of the vacancies that have them. It keeps their slices.
func (all *vacancies) cutOut(keys span.Span) {
	for v := all.first(keys.Start); v != nil && keys.EndsAfter(v.Keys.Start); v = all.first(keys.Start) {
		all.remove(v)
		before, after := *v, *v
		before.Keys.End = keys.Start
		after.Keys.Start = keys.End
		all.insert(before)
		all.insert(after)
	}
}

// occupy is called for each write, as it is sequenced. Otherwise a scan would jump over it: see TestAWriteEndsAVacancy.
func (all *vacancies) occupy(key []byte) {
	if all.byEnd.Len() == 0 {
		return
	}
	if v := all.first(key); v != nil && v.Keys.Contains(key) {
		all.cutOut(span.Point(key))
		all.shrink()
	}
}

// shrink keeps those that were last used. It goes down to half of the limit, so that it is seldom needed.
func (all *vacancies) shrink() {
	limit := all.limit()
	if all.bytes <= limit {
		return
	}
	byUse := all.byEnd.Values()
	slices.SortStableFunc(byUse, func(a, b *vacancy) int { return cmp.Compare(a.lastUse, b.lastUse) })
	for i := 0; all.bytes > limit/2; i++ {
		all.remove(byUse[i])
	}
}

// FindVacancy is an mvcc.FindVacancy, for a read that has been planned.
func (m *Machine) FindVacancy(rest span.Span, reverse bool) (mvcc.Vacancy, bool) {
	all := &m.recent.vacancies
	v := all.first(rest.Start)
	if reverse {
		v = all.last(rest.End)
	}
	if v == nil || v.Keys.Intersect(rest).Empty() {
		return mvcc.Vacancy{}, false
	}
	all.uses++
	v.lastUse = all.uses
	return v.Vacancy, true
}

// NoteVacancy takes one that a scan has found in the LSM, under a bookmark that is still held.
func (m *Machine) NoteVacancy(found mvcc.Vacancy) {
	all := &m.recent.vacancies
	all.uses++
	all.cutOut(found.Keys)
	all.insert(vacancy{Vacancy: found, lastUse: all.uses})
	// The scan may have missed any recent write: see TestAVacancyLeavesOutWhatItsScanMissed. A low revision does not rule that out, since
	// the vacancy may reach beyond the keys whose stages the scan has waited for: see TestTrapAStageIsAppliedInAVacancyThatAScanIsEnlarging.
	m.recent.each(found.Keys, func(write *recentWrite) bool {
		all.occupy(write.Key)
		return true
	})
	all.shrink()
}
