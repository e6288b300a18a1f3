package reconcile

import (
	"bytes"
	"errors"
	"slices"
)

// errNoAncestor ends the search for one.
var errNoAncestor = errors.New("there is no ancestor")

// commonAncestor returns the one from which each of the entry's values has gone its own way, or nil.
// If two of three share a later one, there is none: what lies between the two ancestors would count twice.
func (s *site) commonAncestor(e *entry) (*Version, error) {
	contents := e.contents()
	common := shared(e.pastOf(contents[0]), e.pastOf(contents[1]))
	for i, content := range contents {
		for _, other := range contents[:i] {
			if !shared(e.pastOf(content), e.pastOf(other)).equal(common) {
				return nil, nil
			}
		}
	}
	found, err := s.ancestorWith(e, common)
	if found != nil || err != nil {
		return found, err
	}
	// Several ancestors that agree count as one.
	for _, part := range e.partsOf(common) {
		next, err := s.ancestorWith(e, part)
		if next == nil || found != nil && !bytes.Equal(found.Value, next.Value) {
			return nil, err
		}
		found = next
	}
	return found, nil
}

// ancestorWith returns the value that has exactly that past, or nil if it is not to be had.
func (s *site) ancestorWith(e *entry, p past) (*Version, error) {
	found := slices.DeleteFunc(slices.Clone(e.ancestors), func(a ancestor) bool { return !a.Past.equal(p) })
	if len(found) != 1 {
		return nil, nil
	}
	a := found[0]
	if a.Value != nil {
		return &Version{Value: bytes.Clone(a.Value)}, nil
	}
	for _, seen := range a.Sightings {
		for _, at := range []*site{s, s.peer} {
			if at == nil || at.db.ID() != seen.Database {
				continue
			}
			item, _, err := at.recall(e.key, seen.Revision)
			if err != nil {
				return nil, err
			}
			if a.has(digestOf(item.Value)) {
				return &Version{Value: item.Value}, nil
			}
		}
	}
	return nil, nil
}

// A strand is a value with its past.
type strand struct {
	Version
	past past
}

// A threeWay merges an entry's versions two at a time.
type threeWay struct {
	site  *site
	entry *entry
	merge Merge
	// now is the transaction's snapshot.
	now int64
	// rebuilt has the ancestors that have been merged from others.
	rebuilt []strand
}

// settle returns ErrNoConflict if the versions agree and the merge changes nothing. To write
// that again would give sites that sync in a ring something new to merge for ever.
func (t *threeWay) settle() (Version, error) {
	var merged strand
	for i, v := range t.entry.versions {
		next := strand{t.entry.version(v.Content), t.entry.pasts[v.name()]}
		if i == 0 {
			merged = next
			continue
		}
		base, err := t.ancestor(shared(merged.past, next.past))
		if err != nil && !errors.Is(err, errNoAncestor) {
			return Version{}, err
		}
		if merged, err = t.pair(merged, next, base); err != nil {
			return Version{}, err
		}
	}
	// Another pair of sites may be merging the same versions, and this is then the ancestor of the two results.
	t.entry.remember(version{Site: t.site.id(), Counter: t.now, Content: digestOf(merged.Value)}, merged.past, merged.Value)
	if !t.entry.inConflict() && digestOf(merged.Value) == t.entry.shown() {
		return Version{}, ErrNoConflict
	}
	return merged.Version, nil
}

func (t *threeWay) pair(a, b strand, base *Version) (strand, error) {
	if a.Deleted && b.Deleted {
		return strand{a.Version, a.past.union(b.past)}, nil
	}
	merged, err := t.merge(Conflict{Key: bytes.Clone(t.entry.key), Versions: []Version{a.Version, b.Version}, Ancestor: base})
	// A merge may use its buffer again, and nil is an empty value unless Deleted is set.
	merged.Value = append([]byte{}, merged.Value...)
	if merged.Deleted {
		merged.Value = nil
	}
	return strand{merged, a.past.union(b.past)}, err
}

// ancestor returns the value that has a past, or errNoAncestor.
//
// If A and C merge x and y, and B and D do too, the two results share x and y, and no
// version has just that past. As in Git, the ancestor is then the merge of x and y.
func (t *threeWay) ancestor(p past) (*Version, error) {
	i := slices.IndexFunc(t.rebuilt, func(s strand) bool { return s.past.equal(p) })
	if i >= 0 {
		return &Version{Value: bytes.Clone(t.rebuilt[i].Value)}, nil
	}
	found, err := t.site.ancestorWith(t.entry, p)
	if found != nil || err != nil {
		return found, err
	}
	var merged strand
	for _, part := range t.entry.partsOf(p) {
		if merged, err = t.extend(merged, part); err != nil {
			return nil, err
		}
	}
	if merged.past == nil {
		return nil, errNoAncestor
	}
	t.rebuilt = append(t.rebuilt, merged)
	return &Version{Value: bytes.Clone(merged.Value)}, nil
}

// extend merges one more part into an ancestor that is being rebuilt. It never has the merge guess.
func (t *threeWay) extend(merged strand, part past) (strand, error) {
	value, err := t.ancestor(part)
	if err != nil {
		return strand{}, err
	}
	if merged.past == nil {
		return strand{*value, part}, nil
	}
	base, err := t.ancestor(shared(merged.past, part))
	if err != nil {
		return strand{}, err
	}
	merged, err = t.pair(merged, strand{*value, part}, base)
	if errors.Is(err, ErrLeave) || err == nil && merged.Deleted {
		err = errNoAncestor
	}
	return merged, err
}

// partsOf returns the pasts of the latest ancestors within p, or nil if they do not make up all of it.
func (e *entry) partsOf(p past) (parts []past) {
	var within []past
	for _, a := range e.ancestors {
		if p.contains(a.Past) && !p.equal(a.Past) {
			within = append(within, a.Past)
		}
	}
	var covered past
	for _, part := range within {
		superseded := slices.ContainsFunc(within, func(other past) bool { return other.contains(part) && !other.equal(part) })
		if !superseded && !covered.contains(part) {
			parts, covered = append(parts, part), covered.union(part)
		}
	}
	if !covered.equal(p) {
		return nil
	}
	return parts
}
