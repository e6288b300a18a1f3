package reconcile

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"
)

// A siteID names a database for as long as its history runs in one line.
type siteID uint64

// A digest names a value. The zero digest is a delete.
type digest [sha256.Size]byte

var deleted digest

func digestOf(value []byte) digest {
	if value == nil {
		return deleted
	}
	return sha256.Sum256(value)
}

// A version is one write of a key. A site's counters rise, and are never compared with another site's.
type version struct {
	_       struct{} `cbor:",toarray"`
	Site    siteID
	Counter int64
	Content digest
	// Outranked is set once someone has written the key while this version lay hidden in a conflict.
	Outranked bool
	// Inherited is set while only copies of Site are known to have recorded the version.
	Inherited bool
}

func (v version) sameWrite(w version) bool { return v.Site == w.Site && v.Counter == w.Counter }

func (v version) is(w version) bool { return v.sameWrite(w) && v.Content == w.Content }

// rank puts first the version that the key shows: what was written last, and a value before a delete.
func rank(v, w version) int {
	weight := func(v version) (n int) {
		if v.Outranked {
			n += 2
		}
		if v.Content == deleted {
			n++
		}
		return n
	}
	return cmp.Or(weight(v)-weight(w), bytes.Compare(v.Content[:], w.Content[:]), cmp.Compare(v.Site, w.Site), cmp.Compare(v.Counter, w.Counter))
}

// A vector has, for each site, the counter up to which its writes of one key are known.
type vector map[siteID]int64

func (known vector) covers(v version) bool { return known[v.Site] >= v.Counter }

func (known vector) join(other vector) vector {
	joined := make(vector, len(known)+len(other))
	maps.Copy(joined, known)
	for site, counter := range other {
		joined[site] = max(joined[site], counter)
	}
	return joined
}

// A state is all that a site knows of a key. A write that is known and not among the versions has been replaced.
type state struct {
	known    vector
	versions []version // by rank
}

func (s state) shown() digest {
	if len(s.versions) == 0 {
		return deleted
	}
	return s.versions[0].Content
}

// contents returns each once, the shown one first. Versions that agree are no conflict.
func (s state) contents() (contents []digest) {
	for _, v := range s.versions {
		if !slices.Contains(contents, v.Content) {
			contents = append(contents, v.Content)
		}
	}
	return contents
}

func (s state) inConflict() bool {
	return slices.ContainsFunc(s.versions, func(v version) bool { return v.Content != s.shown() })
}

// hidden returns the values that the key itself does not hold.
func (s state) hidden() []digest {
	if !s.inConflict() {
		return nil
	}
	return slices.DeleteFunc(s.contents()[1:], func(d digest) bool { return d == deleted })
}

func (s state) equal(other state) bool {
	return maps.Equal(s.known, other.known) && slices.Equal(s.versions, other.versions)
}

// beyond returns the versions that the other lacks.
func (s state) beyond(other state) []version {
	return slices.DeleteFunc(slices.Clone(s.versions), other.has)
}

func (s state) has(v version) bool { return slices.ContainsFunc(s.versions, v.is) }

// write replaces what the key showed, which is all that the writer saw. It also knew of what it inherited.
func (s state) write(v version, inherited vector) state {
	v.Counter = max(v.Counter, s.known[v.Site]+1)
	next := state{s.known.join(inherited), []version{v}}
	next.known[v.Site] = v.Counter
	for _, old := range s.versions {
		old.Outranked = true
		if old.Content != s.shown() {
			next.versions = append(next.versions, old)
		}
	}
	slices.SortFunc(next.versions, rank)
	return next
}

// withoutHidden is for a settlement, whose write then replaces what is left.
func (s state) withoutHidden() state {
	return state{s.known, slices.DeleteFunc(slices.Clone(s.versions), func(v version) bool { return v.Content != s.shown() })}
}

// merge keeps each version unless the other side knows of it and has replaced it.
func merge(a, b state) state {
	merged := state{known: a.known.join(b.known)}
	for _, v := range a.versions {
		if i := slices.IndexFunc(b.versions, v.is); i >= 0 {
			v.Outranked, v.Inherited = v.Outranked || b.versions[i].Outranked, v.Inherited && b.versions[i].Inherited
		} else if b.hasReplaced(v) {
			continue
		}
		merged.versions = append(merged.versions, v)
	}
	for _, v := range b.versions {
		if !a.has(v) && !a.hasReplaced(v) {
			merged.versions = append(merged.versions, v)
		}
	}
	// Each can have replaced the other only if two databases have passed for one site. Nobody has chosen, so both stay.
	if len(merged.versions) == 0 {
		merged.versions = slices.Concat(a.versions, b.versions)
	}
	slices.SortFunc(merged.versions, rank)
	return merged
}

func (s state) hasReplaced(v version) bool {
	return s.known.covers(v) && !slices.ContainsFunc(s.versions, v.sameWrite)
}
