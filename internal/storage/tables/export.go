package tables

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/bucket"
)

// An Export is where a reader's LSM is to go.
type Export struct {
	Bucket bucket.Client
	Folder string
	// Borrow leaves the tables that are in a bucket where they are. Otherwise each is copied, under the same key.
	Borrow bool
	// Progress hears of each table that is in the other bucket, from many goroutines.
	Progress func(bytes int64)
}

// Tables returns the objects of the checkpoint that a reader's LSM was opened from, which are all that it reads.
func (s *LSM) Tables() []string { return s.base.Load().Tables() }

// Export writes a checkpoint of a reader's LSM to another bucket, and returns its key. It reads back all that it writes.
// What it makes is of epoch 0, which no writer has.
func (s *LSM) Export(ctx context.Context, to Export) (string, error) {
	if err := s.Flush(ctx); err != nil {
		return "", err
	}
	var serial atomic.Uint64
	nextKey := func(suffix string) string { return name{serial: serial.Add(1)}.key(to.Folder+subfolder, suffix) }
	c, err := s.freeze(ctx, nil, func(ctx context.Context, t *table) (*object, error) {
		if o := t.object.Load(); o != nil {
			return o, to.carry(ctx, s.fs.env, o)
		}
		body, err := t.readStaged(s.fs.env.disk)
		if err != nil {
			return nil, err
		}
		o := describe(nextKey(tableSuffix), body)
		return o, to.put(ctx, o, body)
	})
	if err != nil {
		return "", err
	}
	c.Key = nextKey(checkpointSuffix)
	if err := to.Bucket.Put(ctx, c.Key, codec.Frame(c.Key, c.encode())); err != nil {
		return "", err
	}
	_, err = Load(ctx, to.Bucket, c.Key)
	return c.Key, cmp.Or(err, s.Err())
}

func (e Export) carry(ctx context.Context, from *Env, o *object) error {
	if e.Borrow {
		return nil
	}
	// An earlier attempt may have brought it.
	if err := e.verify(ctx, o); !codec.IsUnreadable(err) {
		return err
	}
	body, err := o.fetch(ctx, from, 0, len(o.sums))
	if err != nil {
		return err
	}
	return e.put(ctx, o, body)
}

// put overwrites nothing. Another attempt may have won, and the destination's own writer have taken the name.
func (e Export) put(ctx context.Context, o *object, body []byte) error {
	if _, err := e.Bucket.Swap(ctx, o.key, body, bucket.Absent); err != nil && !errors.Is(err, bucket.ErrSuperseded) {
		return err
	}
	if err := e.verify(ctx, o); err != nil {
		return fmt.Errorf("the copy was read back, and the destination is unfit to finish: %w", err)
	}
	return nil
}

func (e Export) verify(ctx context.Context, o *object) error {
	_, err := o.fetchFrom(ctx, e.Bucket, 0, len(o.sums))
	if err == nil {
		e.Progress(o.size)
	}
	return err
}
