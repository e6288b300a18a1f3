package sim

import (
	"fmt"
	"slices"

	"github.com/picketdb/picket/internal/testing/rig"
)

// A glimpse is the database as something that reads the bucket alone found it.
type glimpse struct {
	who   string
	began moment
	data  rig.Data
}

// position returns which of a key's versions data has, or -1 if it has none of them.
func (t *truth) position(key string, data rig.Data) int {
	return slices.IndexFunc(t.versions[key], func(v version) bool { return v.value == data[key] })
}

// checkMoment requires whole transactions, and with each of them all that it read and all that had returned before it began.
// With no replicas, that goes for all that had returned before the glimpse began, too.
func (s *simulation) checkMoment(t *truth, g glimpse) error {
	// A commit is shown if one of its values is there, and lacking if one of its keys has an older value.
	shown, lacking := map[int64]bool{}, map[int64]bool{}
	for key, versions := range t.versions {
		i := t.position(key, g.data)
		if i >= 0 {
			shown[versions[i].revision] = true
		} else if g.data[key] != "" {
			return fmt.Errorf("P1: %s has %s = %q, which never committed", g.who, key, lastOf(g.data[key]))
		}
		for _, later := range versions[i+1:] {
			lacking[later.revision] = true
		}
	}

	var lastBegun moment
	if !s.replicated() {
		lastBegun = g.began
	}
	for o, revision := range t.revisions {
		if !shown[revision] {
			continue
		} else if lacking[revision] {
			return fmt.Errorf("P3: %s has a part of revision %d", g.who, revision)
		}
		for key := range o.reads {
			if i := t.position(key, o.reads); i >= 0 && lacking[t.versions[key][i].revision] {
				return fmt.Errorf("P4: %s lacks the %s that was read by %s", g.who, key, o)
			}
		}
		if o.start.order > lastBegun.order && !s.badClocks {
			lastBegun = o.start
		}
	}
	for o, revision := range t.revisions {
		if lacking[revision] && o.err == nil && o.end.order < lastBegun.order {
			return fmt.Errorf("P5: %s is no moment: it is from %s or later, and lacks %s", g.who, lastBegun.time, o)
		}
	}
	return nil
}
