package reconcile

import (
	"cmp"
	"slices"
)

// A record keeps the newest few ancestors that each site has written. However often other pairs sync, a site that
// stays away then still has the version at which it parted. A larger value than maxKeptValue is left to the history.
const (
	ancestorsPerSite = 4
	maxAncestors     = 32
	maxKeptValue     = 512
	maxSightings     = 4
)

// maxLineage is how many of the databases that it was copied from a database remembers.
const maxLineage = 16

// A lineage is where a key's versions came from. It has no part in deciding which of them stand.
type lineage struct {
	pasts     map[versionName]past
	ancestors []ancestor
}

// A versionName is what stays the same of a version from site to site.
type versionName struct {
	site    siteID
	counter int64
	content digest
}

func (v version) name() versionName { return versionName{v.Site, v.Counter, v.Content} }

// An ancestor is a value that later versions may build on. It is the common ancestor of
// two only if its past is exactly what theirs share, so to forget one never makes another pass for it.
type ancestor struct {
	_       struct{} `cbor:",toarray"`
	Site    siteID
	Counter int64
	Past    past
	// Value is nil if it is not kept. Content then has its digest, and Sightings say where to look.
	Value     []byte
	Content   []byte
	Sightings []sighting
}

// A sighting is a revision at which a database may have had a value under the key.
type sighting struct {
	_        struct{} `cbor:",toarray"`
	Database uint64
	Revision int64
}

func newAncestor(v version, p past, value []byte) ancestor {
	if value == nil || len(value) > maxKeptValue {
		return ancestor{Site: v.Site, Counter: v.Counter, Past: p, Content: v.Content[:]}
	}
	return ancestor{Site: v.Site, Counter: v.Counter, Past: p, Value: value}
}

func (a ancestor) has(content digest) bool {
	return slices.Equal(a.Content, content[:]) || a.Value != nil && digestOf(a.Value) == content
}

func (a ancestor) agrees(b ancestor) bool {
	if a.Value != nil {
		return b.has(digestOf(a.Value))
	}
	return len(a.Content) == len(deleted) && b.has(digest(a.Content))
}

func (a *ancestor) sight(sightings ...sighting) {
	all := slices.DeleteFunc(slices.Clone(a.Sightings), func(s sighting) bool { return slices.Contains(sightings, s) })
	all = append(all, sightings...)
	a.Sightings = all[max(0, len(all)-maxSightings):]
}

// lineageOf reads a record's. One of format 1 has none, and only a version that stands alone is known to have all in its past.
func lineageOf(r record) lineage {
	l := lineage{map[versionName]past{}, r.Ancestors}
	for i, v := range r.Versions {
		switch {
		case i < len(r.Pasts):
			l.pasts[v.name()] = r.Pasts[i]
		case len(r.Versions) == 1:
			l.pasts[v.name()] = everything(r.Known)
		default:
			l.pasts[v.name()] = doubt(v)
		}
	}
	// With Seen set, the record may be a settlement's, whose version did not have the hidden ones in its past.
	if len(r.Pasts) == 0 && len(r.Versions) == 1 && r.Seen == 0 {
		l.remember(r.Versions[0], everything(r.Known), nil)
	}
	return l
}

func (l *lineage) remember(v version, p past, value []byte) {
	if v.Content != deleted {
		l.add(newAncestor(v, p, value))
	}
}

func (l *lineage) add(a ancestor) {
	i := slices.IndexFunc(l.ancestors, func(b ancestor) bool { return a.Past.equal(b.Past) && a.agrees(b) })
	switch {
	case i < 0:
		l.ancestors = append(l.ancestors, a)
	case a.Value != nil:
		l.ancestors[i] = a
	default:
		l.ancestors[i].sight(a.Sightings...)
	}
}

// sight notes where a value may be found, if it is an ancestor that is not kept.
func (l *lineage) sight(content digest, s *site, revision int64) {
	for i, a := range l.ancestors {
		if a.Value == nil && a.has(content) {
			l.ancestors[i].sight(sighting{Database: s.db.ID(), Revision: revision})
		}
	}
}

func (l *lineage) join(other lineage) {
	for name, p := range other.pasts {
		l.pasts[name] = l.pasts[name].union(p)
	}
	for _, a := range other.ancestors {
		l.add(a)
	}
}

// pastOf returns that of a value, which is the past of all versions that agree on it.
func (e *entry) pastOf(content digest) (p past) {
	for _, v := range e.versions {
		if v.Content == content {
			p = p.union(e.pasts[v.name()])
		}
	}
	return p
}

// rememberVersions makes ancestors of the values that stand, since an application may overwrite them at any time.
// Versions that agree stay apart: two counts of 6 may yet be merged to 7.
func (e *entry) rememberVersions() {
	for _, v := range e.versions {
		e.remember(v, e.pasts[v.name()], e.values[v.Content])
	}
}

// inherited returns the past that a write at a revision builds on: that of the recorded value, and any writes
// that this database was copied with and that no sync had recorded. The record accounts for those up to seen.
//
// Say that a count is recorded at 1 and raised to 2, and the database is then copied. If both go
// on to write, their ancestor is 2. Test: TestTheAncestorOfACopyIsWhatItWasCopiedWith.
func (e *entry) inherited(s *site, seen, revision int64) (past, error) {
	p, content := e.pastOf(e.shown()), e.shown()
	for _, source := range s.db.Ancestors(e.key) {
		if source.Revision <= seen || source.Revision >= revision {
			continue
		}
		then, known, err := s.recall(e.key, source.Revision)
		if err != nil {
			return nil, err
		}
		if known && then.Revision <= seen && digestOf(then.Value) == content {
			continue
		}
		content, seen = digestOf(then.Value), source.Revision
		v := version{Site: s.siteOf(source.ID), Counter: cmp.Or(then.Revision, source.Revision), Content: content}
		p = p.with(v.Site, e.known[v.Site], v.Counter)
		if !e.doubtful {
			e.remember(v, p, then.Value)
			e.sight(content, s, source.Revision)
		}
	}
	return p, nil
}

// worthKeeping returns the ancestors that the record is to have.
func (e *entry) worthKeeping() []ancestor {
	if e.shown() == deleted && !e.inConflict() {
		return nil
	}
	var needed []past
	for i, v := range e.versions {
		needed = append(needed, e.pasts[v.name()], e.pastOf(v.Content))
		for _, w := range e.versions[:i] {
			needed = append(needed, shared(e.pastOf(v.Content), e.pastOf(w.Content)), shared(e.pasts[v.name()], e.pasts[w.name()]))
		}
	}
	newestFirst := slices.Clone(e.ancestors)
	slices.SortStableFunc(newestFirst, func(a, b ancestor) int { return cmp.Compare(b.Counter, a.Counter) })
	// The first tier is what the versions need, and tier n has the nth newest of each site.
	var tiers [1 + ancestorsPerSite][]ancestor
	count := map[siteID]int{}
	for _, a := range newestFirst {
		count[a.Site]++
		if slices.ContainsFunc(needed, a.Past.equal) {
			tiers[0] = append(tiers[0], a)
		} else if n := count[a.Site]; n < len(tiers) {
			tiers[n] = append(tiers[n], a)
		}
	}
	kept := slices.Concat(tiers[:]...)
	return kept[:min(len(kept), maxAncestors)]
}

// size is about the most that the lineage adds to a record.
func (l *lineage) size() (size int) {
	const runBytes, ancestorBytes = 28, 64
	for _, p := range l.pasts {
		size += runBytes * len(p)
	}
	for _, a := range l.ancestors {
		size += ancestorBytes*(1+len(a.Sightings)) + runBytes*len(a.Past) + len(a.Value)
	}
	return size
}
