package mvcc

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// A model is the same versions in Pebble and in a list.
type model struct {
	*rand.Rand
	t      *testing.T
	db     *pebble.DB
	now    hlc.Timestamp
	writes []kv.Item // in the order of the index
	heads  map[string]kv.Head
}

func newModel(t *testing.T, seed uint64) *model {
	db, err := pebble.Open("", &pebble.Options{
		FS: vfs.NewMem(), Comparer: Comparer, FormatMajorVersion: pebble.FormatTableFormatV6,
		BlockPropertyCollectors: []func() pebble.BlockPropertyCollector{NoteRevisions},
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return &model{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, db: db, heads: map[string]kv.Head{}}
}

const modelKeys = 120

func modelKey(i int) []byte { return fmt.Appendf(nil, "k\x00%03d", i) }

// commit changes a run of keys. Values are on both sides of maxInline, and in both formats.
func (m *model) commit() {
	m.now++
	batch := new(pebble.Batch)
	first, deletes := m.IntN(modelKeys), m.IntN(2) > 0
	end := min(modelKeys, first+1+m.IntN(2)*m.IntN(60))
	for i := first; i < end; i++ {
		c := Change{Write: kv.Write{Key: modelKey(i), Delete: deletes}, Prior: m.heads[string(modelKey(i))]}
		if !deletes {
			c.Value = bytes.Repeat([]byte{byte(m.now)}, maxInline+m.IntN(2))
		}
		if c.Effective() {
			require.NoError(m.t, c.Apply(batch, m.now, m.IntN(4) == 0))
			m.heads[string(c.Key)] = c.Head(m.now)
			m.writes = append(m.writes, kv.Item{Key: c.Key, Value: c.Value, Head: c.Head(m.now)})
		}
	}
	require.NoError(m.t, m.db.Apply(batch, pebble.NoSync))
	if m.IntN(20) == 0 {
		require.NoError(m.t, m.db.Flush())
	}
}

func (m *model) span() span.Span {
	first := m.IntN(modelKeys)
	return span.Span{Start: modelKey(first), End: modelKey(first + 1 + m.IntN(2)*m.IntN(modelKeys))}
}

func (m *model) past() hlc.Timestamp { return m.now - hlc.Timestamp(m.Int64N(int64(m.now))) }

func (m *model) live(s span.Span, at hlc.Timestamp) (items []kv.Item) {
	last := map[string]kv.Item{}
	for _, w := range m.writes {
		if w.Revision <= at && s.Contains(w.Key) {
			last[string(w.Key)] = w
		}
	}
	for _, key := range slices.Sorted(maps.Keys(last)) {
		if last[key].Live() {
			items = append(items, last[key])
		}
	}
	return items
}

func (m *model) history(s span.Span, after, through hlc.Timestamp) (items []kv.Item) {
	for _, w := range m.writes {
		if after < w.Revision && w.Revision <= through && s.Contains(w.Key) {
			items = append(items, w)
		}
	}
	return items
}

func describe(items []kv.Item) (all []string) {
	for _, item := range items {
		all = append(all, fmt.Sprintf("%q %v %x", item.Key, item.Head, item.Value))
	}
	return all
}

// scan reads all of a query, and returns the last vacancy that it has found, or else the one that it was given.
func (m *model) scan(q kv.Query, at hlc.Timestamp, known Vacancy) (items []kv.Item, found Vacancy) {
	found = known
	for rest := &q.Span; rest != nil; {
		q.Span = *rest
		page, vacancies, err := ScanAround(m.db, q, at, func(rest span.Span, _ bool) (Vacancy, bool) {
			return known, known.Deleted > 0 && !known.Keys.Intersect(rest).Empty()
		})
		require.NoError(m.t, err)
		for _, found = range vacancies {
			require.Empty(m.t, m.live(found.Keys, found.Since))
			require.Empty(m.t, m.history(found.Keys, found.Since, hlc.Max))
		}
		items = append(items, page.Items...)
		rest = page.Rest
	}
	if q.Reverse {
		slices.Reverse(items)
	}
	return items, found
}

func TestAnOlderSnapshotSeesIntoAVacancy(t *testing.T) {
	older := 0
	for seed := range uint64(10) {
		m := newModel(t, seed)
		for range 60 {
			m.commit()
			_, vacancy := m.scan(kv.Query{Limit: modelKeys}, m.now, Vacancy{})
			for range 5 {
				q := kv.Query{Span: m.span(), Reverse: m.IntN(2) == 0, Limit: 1 + m.IntN(20)}
				at := max(m.past(), m.now-hlc.Timestamp(m.IntN(8)))
				if at < vacancy.Since {
					older++
				}
				items, _ := m.scan(q, at, vacancy)
				require.Equal(t, describe(m.live(q.Span, at)), describe(items), "seed %d", seed)
			}
		}
	}
	require.Greater(t, older, 100)
}

func TestHistoryByKeyAndByIndexAgreeWithAList(t *testing.T) {
	for seed := range uint64(10) {
		m := newModel(t, seed)
		for range 100 {
			m.commit()
			keys, after := m.span(), m.past()-1
			through := max(after, m.past())
			page, err := ReadHistory(m.db, keys, after, through)
			require.NoError(t, err)
			require.Equal(t, through, page.Through)
			require.Equal(t, describe(m.history(keys, after, through)), describe(page.Writes), "seed %d", seed)

			key, sure, err := findChange(m.db, keys, after, math.MaxInt)
			require.NoError(t, err)
			require.True(t, sure)
			require.Equal(t, len(m.history(keys, after, hlc.Max)) > 0, key != nil, "seed %d", seed)
		}
	}
}

func TestASweepAndARewindLeaveOnlyWhatIsLiveInEitherForm(t *testing.T) {
	m := newModel(t, 1)
	for range 300 {
		m.commit()
	}
	at := m.now - 50
	require.NoError(t, Rewind(m.db, at))
	batches := 0
	require.NoError(t, Sweep(m.db, span.Span{}, at, func(batch *pebble.Batch) error {
		batches++
		return m.db.Apply(batch, pebble.NoSync)
	}))
	require.Greater(t, batches, 1)

	want := m.live(span.Span{}, at)
	items, _ := m.scan(kv.Query{Limit: modelKeys}, hlc.Max, Vacancy{})
	require.Equal(t, describe(want), describe(items))
	stored := map[string]bool{}
	require.NoError(t, Iterate(m.db, bounds(span.Span{}), func(it *pebble.Iterator) error {
		for ok := it.First(); ok; ok = it.Next() {
			stored[string(it.Key()[:split(it.Key())+revisionSize])] = true
		}
		return nil
	}))
	require.Len(t, stored, len(want))
}
