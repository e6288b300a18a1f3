package reconcile

import (
	"cmp"
	"slices"
)

// A past is the set of a key's writes that have gone into a value, as runs in order that do not touch.
//
// A vector cannot say that. If A writes a1, which is then hidden behind B's b1, A's next
// write builds on b1 and not on a1, though its counter is above a1's.
type past []run

// A run is a site's writes with counters above After, up to Through. Most counters are no write of the key.
type run struct {
	_       struct{} `cbor:",toarray"`
	Site    siteID
	After   int64
	Through int64
}

// doubtSite stands for no database. Each of its runs stands for whatever is not known of one version's past.
const doubtSite siteID = 0

// doubt returns the mark for v.
func doubt(v version) past {
	n := int64((uint64(v.Site) ^ uint64(v.Counter)) >> 2)
	return past{{Site: doubtSite, After: n, Through: n + 1}}
}

func (p past) doubts() past {
	return slices.DeleteFunc(slices.Clone(p), func(r run) bool { return r.Site != doubtSite })
}

// everything returns all writes that a vector covers.
func everything(known vector) (p past) {
	for site, counter := range known {
		p = p.with(site, 0, counter)
	}
	return p
}

func (p past) with(site siteID, after, through int64) past {
	if after >= through {
		return p
	}
	return p.union(past{{Site: site, After: after, Through: through}})
}

func (p past) union(q past) (joined past) {
	runs := slices.Concat(p, q)
	slices.SortFunc(runs, func(a, b run) int { return cmp.Or(cmp.Compare(a.Site, b.Site), cmp.Compare(a.After, b.After)) })
	for _, r := range runs {
		last := len(joined) - 1
		if last >= 0 && joined[last].Site == r.Site && r.After <= joined[last].Through {
			joined[last].Through = max(joined[last].Through, r.Through)
		} else {
			joined = append(joined, r)
		}
	}
	return joined
}

func (p past) intersection(q past) (both past) {
	for _, a := range p {
		for _, b := range q {
			r := run{Site: a.Site, After: max(a.After, b.After), Through: min(a.Through, b.Through)}
			if a.Site == b.Site && r.After < r.Through {
				both = append(both, r)
			}
		}
	}
	return both
}

func (p past) equal(q past) bool { return slices.Equal(p, q) }

func (p past) contains(q past) bool { return p.intersection(q).equal(q) }

// shared returns the past of the common ancestor of two versions, or nil if there is none or it cannot be told.
// A doubt that only one has may stand for writes that the other has too. Two versions have
// the same past only if two databases have passed for one site.
func shared(p, q past) past {
	if !p.doubts().equal(q.doubts()) || p.equal(q) {
		return nil
	}
	return p.intersection(q)
}
