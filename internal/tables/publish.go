package tables

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/codec"
	"github.com/picketdb/picket/internal/hlc"
)

// Stage uploads a checkpoint of all that has been flushed. It counts for nothing
// until the manifest names it. Tables that it drops are retired as of now, and those
// retired at or before expiry are let go. Stage and Collect take turns.
func (s *Store) Stage(ctx context.Context, now, expiry hlc.Timestamp) (c *Checkpoint, err error) {
	defer func() { err = errors.Join(err, s.fs.RemoveAll(checkpointDir)) }()
	if err := s.Use(func(db *pebble.DB) error { return db.Checkpoint(checkpointDir) }); err != nil {
		return nil, err
	}
	if c, err = s.uploadTables(ctx); err != nil {
		return nil, err
	}
	c.retired = map[string]hlc.Timestamp{}
	needed := c.needed()
	for _, o := range s.base.Load().tables {
		if !needed[o.key] && now > expiry {
			c.retired[o.key] = now
		}
	}
	for key, since := range s.base.Load().retired {
		if since > expiry {
			c.retired[key] = since
		}
	}
	s.fs.mu.Lock()
	c.Key = s.fs.nextKey(checkpointSuffix)
	s.fs.mu.Unlock()
	if err := s.fs.env.Bucket.Put(ctx, c.Key, codec.Frame(c.Key, c.encode())); err != nil {
		return nil, err
	}
	return c, s.Err()
}

func (s *Store) uploadTables(ctx context.Context) (*Checkpoint, error) {
	files, err := s.fs.List(checkpointDir)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{files: map[string][]byte{}, tables: map[string]*object{}}
	tables := map[string]*table{}
	for _, file := range files {
		path := s.fs.PathJoin(checkpointDir, file)
		if t := s.fs.lookup(path); t != nil {
			tables[file] = t
		} else if c.files[file], err = s.fs.readFile(path); err != nil {
			return nil, err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelUploads)
	for _, t := range tables {
		group.Go(func() error { return s.fs.upload(ctx, t) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for file, t := range tables {
		c.tables[file] = t.object.Load()
	}
	return c, nil
}

// Overdue reports whether a new checkpoint would let go of a retired table.
func (s *Store) Overdue(expiry hlc.Timestamp) bool {
	for _, since := range s.base.Load().retired {
		if since <= expiry {
			return true
		}
	}
	return false
}

// Collect deletes what is no longer needed, now that the caller's own successful
// swap has put c in the manifest.
//
// Deletes are not fenced, and a successor may be running by now. It can need only
// what c names and what it uploaded itself, under a later epoch, and both are spared.
func (s *Store) Collect(ctx context.Context, c *Checkpoint) error {
	s.base.Store(c)
	spared := c.needed()
	for key := range c.retired {
		spared[key] = true
	}
	s.fs.mu.Lock()
	newest := name{s.fs.epoch, s.fs.serial}
	for _, t := range s.fs.tables {
		spared[t.key] = true
	}
	s.fs.mu.Unlock()
	return s.fs.env.Bucket.DeleteIf(ctx, s.fs.prefix, func(entry bucket.Entry) bool {
		n, ok := parseName(s.fs.prefix, entry.Key)
		return ok && !spared[entry.Key] && (n.epoch < newest.epoch || n.epoch == newest.epoch && n.serial <= newest.serial)
	})
}
