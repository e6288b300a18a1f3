package picket_test

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/testing/rig"
)

// Keys are made of the bytes that the stored form treats specially.
var anyKey = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 'a', 0xff}), 1, 3), func(b []byte) string { return string(b) })

func drawRange(t *rapid.T) picket.Range {
	bound := rapid.OneOf(rapid.Just(""), anyKey)
	return picket.Range{Start: []byte(bound.Draw(t, "start")), End: []byte(bound.Draw(t, "end"))}
}

func keysIn(data rig.Data, r picket.Range) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(data)), func(key string) bool {
		return key < string(r.Start) || len(r.End) > 0 && key >= string(r.End)
	})
}

// compare requires a read of each kind to find what the map holds.
func compare(t *rapid.T, tx *picket.Tx, want rig.Data) {
	key := anyKey.Draw(t, "key")
	if value, err := tx.Get([]byte(key)); err == nil {
		require.Contains(t, want, key)
		require.Equal(t, want[key], string(value))
	} else {
		require.ErrorIs(t, err, picket.ErrNotFound)
		require.NotContains(t, want, key)
	}

	r := drawRange(t)
	items, keys := tx.Scan(r), keysIn(want, r)
	if rapid.Bool().Draw(t, "reverse") {
		items = tx.ScanReverse(r)
		slices.Reverse(keys)
	}
	for item, err := range items {
		require.NoError(t, err)
		require.NotEmpty(t, keys, "%q is one too many", item.Key)
		require.Equal(t, []string{keys[0], want[keys[0]]}, []string{string(item.Key), string(item.Value)})
		keys = keys[1:]
	}
	require.Empty(t, keys)
}

// change makes one write to both the transaction and the map.
func change(t *rapid.T, tx *picket.Tx, data rig.Data) {
	switch key := anyKey.Draw(t, "key"); rapid.IntRange(0, 9).Draw(t, "write") {
	case 9:
		r := drawRange(t)
		require.NoError(t, tx.DeleteRange(r))
		for _, key := range keysIn(data, r) {
			delete(data, key)
		}
	case 7, 8:
		require.NoError(t, tx.Delete([]byte(key)))
		delete(data, key)
	default:
		data[key] = rapid.StringN(0, 40, -1).Draw(t, "value")
		require.NoError(t, tx.Put([]byte(key), []byte(data[key])))
	}
}

type past struct {
	revision int64
	data     rig.Data
}

// A model is a database beside the map that it should equal.
type model struct {
	open       func(...picket.Option) *picket.DB
	db, reader *picket.DB
	history    []past
}

func (m *model) now() rig.Data { return m.history[len(m.history)-1].data }

func (m *model) transact(t *rapid.T) {
	tx, err := m.db.Begin(t.Context())
	require.NoError(t, err)
	data := maps.Clone(m.now())
	for range rapid.IntRange(1, 8).Draw(t, "writes") {
		change(t, tx, data)
		compare(t, tx, data)
	}
	if rapid.IntRange(0, 5).Draw(t, "end") == 5 {
		require.NoError(t, tx.Rollback())
		return
	}
	before := tx.Revision()
	require.NoError(t, tx.Commit())
	if tx.Revision() != before {
		m.history = append(m.history, past{tx.Revision(), data})
	}
}

func (m *model) view(t *rapid.T) {
	db, want := m.db, m.now()
	if rapid.Bool().Draw(t, "by the reader") {
		db = m.reader
	}
	var options []picket.TxOption
	if rapid.Bool().Draw(t, "in the past") {
		then := rapid.SampledFrom(m.history).Draw(t, "then")
		want, options = then.data, append(options, picket.AtRevision(then.revision))
	}
	require.NoError(t, db.View(t.Context(), func(tx *picket.Tx) error { compare(t, tx, want); return nil }, options...))
}

func (m *model) reopen(t *rapid.T) {
	require.NoError(t, m.db.Close())
	m.db = m.open()
}

func TestTheDatabaseAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := rig.NewWorld(t.Context(), rapid.SliceOfN(anyKey, 0, 15).Draw(t, "borders"))
			checkpointBytes := rapid.SampledFrom([]int{100, 2000, 1 << 20}).Draw(t, "checkpoint bytes")
			m := model{history: []past{{0, rig.Data{}}}, open: func(options ...picket.Option) *picket.DB {
				db, err := picket.Open(t.Context(), "mem://", func(c *node.Config) {
					*c = w.Process("p", options...).Config
					c.CheckpointBytes = checkpointBytes
				})
				require.NoError(t, err)
				return db
			}}
			m.db, m.reader = m.open(), m.open(picket.ReadOnly())
			defer func() { require.NoError(t, errors.Join(m.db.Close(), m.reader.Close())) }()
			t.Repeat(map[string]func(*rapid.T){
				"transact": m.transact, "transact again": m.transact, "view": m.view, "view again": m.view, "reopen": m.reopen,
			})
		})
	})
}
