package reconcile_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/reconcile"
)

var seeds = flag.Int("seeds", 25, "how many histories each model test draws")

var keys = []string{"a", "b", "m", "n", "z"}

// The model has no vectors. Each put has a value of its own, so what a write replaces is simply what its writer was shown.
// Deletes look alike, so for those it keeps what each site has surely heard of, and what it may have.
type model struct {
	t       *testing.T
	random  *rand.Rand
	members []*member
	puts    map[string]string   // a value: its key
	before  map[string][]string // a value: those that it has replaced, however long ago
	ended   map[string]bool     // values that have been replaced
	deletes []*deletion
	log     []string
}

type deletion struct {
	key                     string
	victims                 []string
	surelyEnded, maybeEnded bool
	// private is that of a key which no sync had seen there, and blurred one whose time sync cannot know.
	private, blurred bool
}

type member struct {
	*site
	knowledge
	// past is what it knew at a revision.
	past         knowledge
	pastRevision int64
}

type knowledge struct {
	surely, maybe, unsynced map[*deletion]bool
	synced                  map[string]bool // keys
}

func (k knowledge) clone() knowledge {
	return knowledge{maps.Clone(k.surely), maps.Clone(k.maybe), maps.Clone(k.unsynced), maps.Clone(k.synced)}
}

func (m *model) join(s *site, k knowledge) {
	m.members = append(m.members, &member{site: s, knowledge: k.clone()})
}

func (m *model) note(format string, args ...any) { m.log = append(m.log, fmt.Sprintf(format, args...)) }

// written notes a write that replaces those values, and returns its own.
func (m *model) written(at *member, key string, replaced []string, remove bool) string {
	var past []string
	for _, value := range replaced {
		m.ended[value], past = true, append(append(past, value), m.before[value]...)
	}
	// Sync may never see the site's own last delete, and then another's that lay hidden stays so.
	overOwn := len(replaced) == 1 && slices.ContainsFunc(m.deletes, func(d *deletion) bool { return d.key == key && at.unsynced[d] })
	for _, d := range m.deletes {
		if d.key == key && slices.Contains(replaced, gone) {
			surely := at.surely[d] && (!overOwn || at.unsynced[d])
			d.surelyEnded, d.maybeEnded = d.surelyEnded || surely, d.maybeEnded || at.maybe[d]
			if surely {
				past = append(past, d.victims...)
			}
		}
	}
	past = slices.DeleteFunc(past, func(value string) bool { return value == gone })
	if remove {
		d := &deletion{key: key, victims: past, private: !at.synced[key]}
		d.blurred = d.private && len(m.members) > 3
		m.deletes, at.surely[d], at.maybe[d], at.unsynced[d] = append(m.deletes, d), true, true, true
		return gone
	}
	value := fmt.Sprint("v", len(m.puts))
	m.puts[value], m.before[value] = key, past
	return value
}

func (m *model) write(i int) {
	at, key := m.members[i], keys[m.random.IntN(len(keys))]
	shown := cmp.Or(at.data()[key], gone)
	value := m.written(at, key, []string{shown}, shown != gone && m.random.IntN(3) == 0)
	m.note("%d: %s %s -> %s", i, key, shown, value)
	at.write(rig.Data{key: value})
}

func (m *model) resolve(i int) {
	at := m.members[i]
	conflicts := at.conflicts()
	if open := slices.Sorted(maps.Keys(conflicts)); len(open) > 0 {
		key := open[m.random.IntN(len(open))]
		value := m.written(at, key, conflicts[key], m.random.IntN(3) == 0)
		m.note("%d: resolve %s %v -> %s", i, key, conflicts[key], value)
		at.resolve(key, value)
	}
}

func (m *model) sync(i, j int) {
	a, b := m.members[i], m.members[j]
	m.note("sync %d %d", i, j)
	dry := a.sync(b.site, reconcile.DryRun())
	require.Equal(m.t, dry, a.sync(b.site), "a dry run tells what will happen")
	data, conflicts := a.data(), a.conflicts()
	require.Equal(m.t, data, b.data())
	require.Equal(m.t, conflicts, b.conflicts())
	require.Len(m.t, conflicts, dry.Conflicts)
	m.checkAncestors(a)
	m.checkAncestors(b)
	for _, at := range []*member{a, b} {
		for _, other := range []*member{a, b} {
			maps.Copy(at.surely, other.surely)
			maps.Copy(at.maybe, other.maybe)
		}
		for key := range data {
			at.synced[key] = true
		}
		clear(at.unsynced)
	}
	for key, values := range conflicts {
		for _, value := range values {
			for _, earlier := range m.before[value] {
				require.NotContains(m.t, values, earlier, "%s: it is in conflict with %s, which came after it", key, value)
			}
		}
	}
}

// checkAncestors requires each to be the last put that all the versions have come after. What a delete came after is not kept so exactly.
func (m *model) checkAncestors(at *member) {
	for c, err := range reconcile.Conflicts(at.Ctx, at.db, picket.Range{}) {
		require.NoError(m.t, err)
		if c.Ancestor == nil {
			continue
		}
		ancestor := string(c.Ancestor.Value)
		require.Equal(m.t, string(c.Key), m.puts[ancestor])
		values := slices.DeleteFunc(texts(c), func(value string) bool { return value == gone })
		deletedOnce := slices.ContainsFunc(m.deletes, func(d *deletion) bool { return d.key == string(c.Key) })
		for i, value := range values {
			require.True(m.t, deletedOnce || slices.Contains(m.before[value], ancestor), "%s did not come after %s", value, ancestor)
			for _, other := range values[:i] {
				for _, earlier := range m.before[value] {
					later := slices.Contains(m.before[other], earlier) && slices.Contains(m.before[earlier], ancestor)
					require.False(m.t, later, "%s and %s share %s, which came after %s", value, other, earlier, ancestor)
				}
			}
		}
	}
}

func (m *model) kill(i, j int) {
	a, b := m.members[i], m.members[j]
	request := 1 + m.random.Int32N(6)
	m.note("sync %d %d, killed at request %d", i, j, request)
	a.killedSync(b.site, request)
	maps.Copy(a.maybe, b.maybe)
	maps.Copy(b.maybe, a.maybe)
}

func (m *model) compact() {
	m.note("compact")
	for _, at := range m.members {
		at.pastRevision = 0
		for d := range at.unsynced {
			d.blurred = true
		}
	}
	m.members[0].compact()
}

func (m *model) clone(i int) {
	from, later := m.members[i], time.Duration(m.random.IntN(3))*time.Hour
	kind := []catalog.Kind{catalog.Branch, catalog.Copy, files}[m.random.IntN(3)]
	at, k := kv.Now, from.knowledge
	if from.pastRevision > 0 && kind != files {
		at, k = hlc.Timestamp(from.pastRevision), from.past
	}
	m.note("%d: %s of %d, from the past: %t", len(m.members), kind, i, at != kv.Now)
	m.join(from.site.clone(kind, at, later), k)
	for _, d := range m.deletes {
		d.blurred = d.blurred || d.private && at != kv.Now
	}
}

func (m *model) step() {
	i := m.random.IntN(len(m.members))
	j := (i + 1 + m.random.IntN(len(m.members)-1)) % len(m.members)
	switch n, at := m.random.IntN(100), m.members[i]; {
	case n < 52:
		m.write(i)
	case n < 72:
		m.sync(i, j)
	case n < 80:
		m.kill(i, j)
	case n < 87:
		m.resolve(i)
	case n < 90:
		m.compact()
	case n < 94 && len(at.data()) > 0:
		m.note("%d: a moment to go back to", i)
		at.past, at.pastRevision = at.knowledge.clone(), at.revision()
	case len(m.members) < 5:
		m.clone(i)
	}
}

func (m *model) checkEnd() {
	for range 2 {
		for i := 1; i < len(m.members); i++ {
			m.sync(0, i)
		}
	}
	data, conflicts := m.members[0].data(), m.members[0].conflicts()
	for _, at := range m.members[1:] {
		require.Equal(m.t, data, at.data())
		require.Equal(m.t, conflicts, at.conflicts())
	}
	for _, key := range keys {
		versions := conflicts[key]
		if shown := cmp.Or(data[key], gone); versions == nil {
			versions = []string{shown}
		} else {
			require.Equal(m.t, shown, versions[0])
		}
		for value, of := range m.puts {
			require.Equal(m.t, of == key && !m.ended[value], slices.Contains(versions, value), "%s has %v; %s was replaced: %t", key, versions, value, m.ended[value])
		}
		must := slices.ContainsFunc(m.deletes, func(d *deletion) bool { return d.key == key && !d.maybeEnded && !d.private && !d.blurred })
		may := slices.ContainsFunc(m.deletes, func(d *deletion) bool { return d.key == key && (!d.surelyEnded || d.blurred) })
		has := slices.Contains(versions, gone)
		require.False(m.t, must && !has, "%s has %v, and a delete has vanished", key, versions)
		require.False(m.t, !may && has && len(versions) > 1, "%s has %v, and every delete has been replaced", key, versions)
	}
}

func TestSitesConverge(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rig.Run(t, nil, func(w *rig.World) {
				m := &model{t: w.T, random: rand.New(rand.NewPCG(seed, 0)), puts: map[string]string{}, before: map[string][]string{}, ended: map[string]bool{}}
				defer func() {
					for i := 0; w.T.Failed() && i < len(m.log); i++ {
						w.T.Log(m.log[i])
					}
				}()
				nothing := knowledge{map[*deletion]bool{}, map[*deletion]bool{}, map[*deletion]bool{}, map[string]bool{}}
				m.join(newSite(w, 0), nothing)
				m.join(newSite(w, 7*time.Hour, picket.SplitAt([]byte("m"))), nothing)
				m.join(newSite(w, -5*time.Hour, picket.SplitAt([]byte("b"), []byte("n"))), nothing)
				for range 10 + m.random.IntN(70) {
					m.step()
				}
				m.checkEnd()
			})
		})
	}
}
