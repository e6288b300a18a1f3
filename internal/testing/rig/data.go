package rig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/embedded"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/tools/inspect"
)

// Data is a database's keys and values.
type Data map[string]string

// Put commits data in one transaction.
func Put(ctx context.Context, db *picket.DB, data Data) error {
	return db.Update(ctx, func(tx *picket.Tx) error {
		for key, value := range data {
			if err := tx.Put([]byte(key), []byte(value)); err != nil {
				return err
			}
		}
		return nil
	})
}

// Read returns one snapshot of everything.
func Read(ctx context.Context, db *picket.DB, options ...picket.TxOption) (data Data, err error) {
	err = db.View(ctx, func(tx *picket.Tx) (err error) {
		data, err = Contents(tx)
		return err
	}, options...)
	return data, err
}

// Contents returns all that a transaction sees.
func Contents(tx *picket.Tx) (Data, error) {
	data := Data{}
	for item, err := range tx.Scan(picket.Range{}) {
		if err != nil {
			return data, err
		}
		data[string(item.Key)] = string(item.Value)
	}
	return data, nil
}

// Read returns what a new reader finds in the bucket.
func (w *World) Read() Data {
	w.T.Helper()
	db := w.Process("reader", picket.ReadOnly()).DB()
	data, err := Read(w.Ctx, db)
	require.NoError(w.T, err)
	require.NoError(w.T, db.Close())
	return data
}

// Check requires every object that the database needs to be there, and whole.
func (w *World) Check() {
	w.T.Helper()
	report, err := inspect.Check(w.Ctx, w.Process("checker").Config, func(int64) {})
	require.NoError(w.T, err)
	require.Empty(w.T, report.Damage)
}

// Save copies the bucket.
func (w *World) Save() fstest.MapFS {
	store := fstest.MapFS{}
	for _, key := range w.Keys("") {
		object, err := w.Client.Get(w.Ctx, key)
		require.NoError(w.T, err)
		store[key] = &fstest.MapFile{Data: object.Body}
	}
	return store
}

// Load copies a stored database into the bucket.
func (w *World) Load(store fs.FS) {
	require.NoError(w.T, fs.WalkDir(store, ".", func(key string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		body, err := fs.ReadFile(store, key)
		return errors.Join(err, w.Client.Put(w.Ctx, key, body))
	}))
}

// Keys lists the objects under prefix.
func (w *World) Keys(prefix string) (keys []string) {
	for entry, err := range w.Client.List(w.Ctx, prefix, "") {
		require.NoError(w.T, err)
		keys = append(keys, entry.Key)
	}
	return keys
}

// Is matches the requests of a kind whose key holds part.
func Is(kind bucket.Kind, part string) func(fault.Request) bool {
	return func(r fault.Request) bool { return r.Kind == kind && strings.Contains(r.Key, part) }
}

// A Node is a writer whose cells a test can reach.
type Node struct {
	*embedded.Node
	world *World
}

// Request writes data without reading, and has the cell of home as its home.
func (n Node) Request(home string, data Data) kv.Request {
	now := n.Clock().Now()
	id := kernel.ID{Domain: n.Catalog.Domain(), Coordinator: "by-hand", Epoch: 1, Minted: int64(now), Home: home}
	r := kv.Request{ID: id, Age: now, Snapshot: now}
	for key, value := range data {
		r.Writes = append(r.Writes, kv.Write{Key: []byte(key), Value: []byte(value)})
	}
	slices.SortFunc(r.Writes, func(a, b kv.Write) int { return slices.Compare(a.Key, b.Key) })
	return r
}

// TryPut commits data in one transaction.
func (n Node) TryPut(data Data) error {
	_, err := n.Commit(n.world.Ctx, n.Request("", data))
	return err
}

// Put is TryPut that must succeed.
func (n Node) Put(data Data) {
	n.world.T.Helper()
	require.NoError(n.world.T, n.TryPut(data))
}

// Cell returns the writer of the cell that holds key.
func (n Node) Cell(key string) *cell.Cell {
	n.world.T.Helper()
	writer, err := n.Writer(n.world.Ctx, n.Cells().Holding([]byte(key)))
	require.NoError(n.world.T, err)
	return writer
}

// TryCheckpoint checkpoints and collects each cell.
func (n Node) TryCheckpoint() error {
	for _, info := range n.Cells() {
		writer, err := n.Writer(n.world.Ctx, info)
		if err == nil {
			err = writer.Checkpoint(n.world.Ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Checkpoint is TryCheckpoint that must succeed.
func (n Node) Checkpoint() {
	n.world.T.Helper()
	require.NoError(n.world.T, n.TryCheckpoint())
}

// Split makes a cell start at key, and must succeed.
func (n Node) Split(key string) {
	n.world.T.Helper()
	require.NoError(n.world.T, n.Node.Split(n.world.Ctx, []byte(key)))
}

// Size returns the bytes in the bucket.
func (w *World) Size() (size int64) {
	entries, err := w.Client.ListAll(w.Ctx, "")
	require.NoError(w.T, err)
	for _, entry := range entries {
		size += entry.Size
	}
	return size
}

// Noise returns that many keys under a prefix, with values of 1 KiB that do not compress.
func Noise(prefix string, keys int, seed byte) Data {
	data, random, value := Data{}, rand.NewChaCha8([32]byte{seed}), make([]byte, 1<<10)
	for i := range keys {
		_, _ = random.Read(value) // it never fails
		data[fmt.Sprintf("%s%06d", prefix, i)] = string(value)
	}
	return data
}
