package sim

import (
	"fmt"
	"maps"
	"slices"

	"github.com/picketdb/picket/internal/testing/rig"
)

// A glimpse is the database as something that reads the bucket alone found it.
type glimpse struct {
	who   string
	began moment
	data  rig.Data
}

// A cut is the commits that some contents of the database lack, by revision.
type cut map[int64]bool

// after returns the versions that a cut lacks.
func (c cut) after(versions []version) []version {
	return slices.DeleteFunc(slices.Clone(versions), func(v version) bool { return !c[v.revision] })
}

// cutOf finds which commits some contents lack, and requires them to be exactly what the other commits leave.
func (t *truth) cutOf(who string, data rig.Data) (cut, error) {
	lacking := cut{}
	for _, key := range slices.Sorted(maps.Keys(t.versions)) {
		if isSlot(key) {
			continue
		}
		versions := t.versions[key]
		i := slices.IndexFunc(versions, func(v version) bool { return v.value == data[key] })
		if i < 0 && data[key] != "" {
			return nil, fmt.Errorf("P1: %s has %s = %q, which never committed", who, key, lastOf(data[key]))
		}
		for _, later := range versions[i+1:] {
			lacking[later.revision] = true
		}
	}
	for _, key := range slices.Sorted(maps.Keys(t.versions)) {
		var last version
		for _, v := range t.versions[key] {
			if !lacking[v.revision] {
				last = v
			}
		}
		if data[key] != last.value {
			return nil, fmt.Errorf("P3: %s has a part of a commit: %s is %q, and its other keys go with %q", who, key, lastOf(data[key]), lastOf(last.value))
		}
	}
	return lacking, nil
}

// checkMoment requires whole transactions, and with each of them all that it read and all that had returned before it began.
// With no replicas, that goes for all that had returned before the glimpse began, too.
func (s *simulation) checkMoment(t *truth, g glimpse) (cut, error) {
	lacking, err := t.cutOf(g.who, g.data)
	if err != nil {
		return nil, err
	}
	var lastBegun moment
	if !s.replicated() {
		lastBegun = g.began
	}
	for _, o := range t.committed {
		if lacking[t.revisions[o]] {
			continue
		}
		for key := range o.reads {
			if lacking[t.versionAt(key, o.snapshot).revision] {
				return nil, fmt.Errorf("P4: %s lacks the %s that was read by %s", g.who, key, o)
			}
		}
		if o.start.order > lastBegun.order && !s.BadClocks {
			lastBegun = o.start
		}
	}
	for _, o := range t.committed {
		if lacking[t.revisions[o]] && o.err == nil && o.end.order < lastBegun.order {
			return nil, fmt.Errorf("P5: %s is no moment: it is from %s or later, and lacks %s", g.who, lastBegun.time, o)
		}
	}
	return lacking, nil
}
