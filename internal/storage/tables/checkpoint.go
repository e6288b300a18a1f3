package tables

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
)

// A Checkpoint is all that it takes to open Pebble on an empty disk.
type Checkpoint struct {
	// Key is empty for a cell that has never had one.
	Key    string
	files  map[string][]byte  // Pebble's manifest, options and markers, by name
	tables map[string]*object // by Pebble's name
	// retired is the tables that earlier checkpoints named, and when each was
	// dropped. They stay a while for the readers that are using them.
	retired map[string]hlc.Timestamp
}

// Load reads the checkpoint under key, which may be empty.
func Load(ctx context.Context, c bucket.Client, key string) (*Checkpoint, error) {
	if key == "" {
		return new(Checkpoint), nil
	}
	stored, err := c.Get(ctx, key)
	if errors.Is(err, bucket.ErrNotFound) {
		return nil, &MissingError{Key: key}
	} else if err != nil {
		return nil, err
	}
	payload, err := codec.Unframe(key, stored.Body)
	if err != nil {
		return nil, err
	}
	checkpoint, err := decodeCheckpoint(payload)
	if err != nil {
		return nil, codec.Damaged(key, err)
	}
	checkpoint.Key = key
	return checkpoint, nil
}

// Names reports whether the checkpoint needs the object under key.
func (c *Checkpoint) Names(key string) bool { return c.needed()[key] }

func (c *Checkpoint) needed() map[string]bool {
	keys := map[string]bool{c.Key: true}
	for _, o := range c.tables {
		keys[o.key] = true
	}
	return keys
}

// Tables returns their objects.
func (c *Checkpoint) Tables() (keys []string) {
	for _, o := range c.tables {
		keys = append(keys, o.key)
	}
	return keys
}

// Keeps returns the objects that must not be collected while the manifest names the checkpoint.
func (c *Checkpoint) Keeps() map[string]bool {
	keys := c.needed()
	for key := range c.retired {
		keys[key] = true
	}
	return keys
}

// Verify reads every table whole, and reports each with nil or its damage.
func (c *Checkpoint) Verify(ctx context.Context, env *Env, report func(size int64, damage error)) error {
	for _, file := range slices.Sorted(maps.Keys(c.tables)) {
		o := c.tables[file]
		_, err := o.fetch(ctx, env, 0, len(o.sums))
		if err != nil && !codec.IsUnreadable(err) {
			return err
		}
		report(o.size, err)
	}
	return nil
}

func (c *Checkpoint) restore(fs *tableFS) error {
	err := fs.MkdirAll(liveDir, 0o700)
	for file, content := range c.files {
		err = errors.Join(err, fs.writeFile(fs.PathJoin(liveDir, file), slices.Clone(content)))
	}
	for file, o := range c.tables {
		t := &table{key: o.key}
		t.size.Store(o.size)
		t.object.Store(o)
		err = errors.Join(err, fs.writeFile(fs.PathJoin(liveDir, file), nil))
		fs.link(fs.PathJoin(liveDir, file), t)
	}
	return err
}

func encodeMap[V any](e *codec.Encoder, m map[string]V, value func(V)) {
	e.Count(len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		e.Text(key)
		value(m[key])
	}
}

func decodeMap[V any](d *codec.Decoder, value func() V) map[string]V {
	m := map[string]V{}
	for range d.Count() {
		key := d.Text()
		m[key] = value()
	}
	return m
}

func (c *Checkpoint) encode() []byte {
	var e codec.Encoder
	encodeMap(&e, c.files, e.Bytes)
	encodeMap(&e, c.tables, func(o *object) {
		e.Text(o.key)
		e.Int(o.size)
		e.Count(len(o.sums))
		for _, sum := range o.sums {
			e.Uint(uint64(sum))
		}
	})
	encodeMap(&e, c.retired, func(t hlc.Timestamp) { e.Int(int64(t)) })
	return e
}

func decodeCheckpoint(payload []byte) (*Checkpoint, error) {
	d := codec.NewDecoder(payload)
	c := &Checkpoint{
		files: decodeMap(d, d.Bytes),
		tables: decodeMap(d, func() *object {
			o := &object{key: d.Text(), size: d.Int()}
			o.sums = codec.List(d, func(d *codec.Decoder) uint32 { return uint32(d.Uint(math.MaxUint32)) })
			if o.size == 0 || len(o.sums) != chunksIn(o.size) {
				d.Fail(errors.New("a table's checksums do not match its size"))
			}
			return o
		}),
		retired: decodeMap(d, func() hlc.Timestamp { return hlc.Timestamp(d.Int()) }),
	}
	for file := range c.tables {
		if path.Base(file) != file || !strings.HasSuffix(file, tableSuffix) {
			d.Fail(fmt.Errorf("%q is not the name of a table", file))
		}
	}
	return c, d.Finish()
}
