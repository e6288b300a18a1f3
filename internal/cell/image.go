package cell

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/tables"
	"github.com/picketdb/picket/internal/storage/wal"
)

// An image is a cell's state as rebuilt from the bucket: a checkpoint, and the log after it.
type image struct {
	log   wal.Log
	store *tables.Store
	state *state
	next  wal.Position // the first slot of which the store may lack some
}

// openImage opens a manifest's checkpoint for the writer of an epoch, or with epoch 0 for a reader.
func openImage(ctx context.Context, env *tables.Env, info catalog.Cell, m wal.Manifest, epoch uint64) (image, error) {
	im := image{log: wal.New(env.Bucket, info.Folder())}
	base, err := tables.Load(ctx, env.Bucket, m.Checkpoint)
	if err != nil {
		return image{}, err
	}
	if im.store, err = env.Open(base, info.Folder(), epoch); err != nil {
		return image{}, err
	}
	defer context.AfterFunc(ctx, func() { im.store.Abort(context.Cause(ctx)) })()
	err = im.store.Use(func(db *pebble.DB) (err error) {
		if im.state, im.next, err = loadState(db); err != nil || !im.next.Before(m.Replay) {
			return err
		}
		// Only a checkpoint that is inherited ends before the cell's own log starts.
		im.next = m.Replay
		var batch pebble.Batch
		if err := im.state.confine(&batch, info.Span); err != nil {
			return err
		}
		return db.Apply(&batch, pebble.NoSync)
	})
	if err != nil {
		return image{}, errors.Join(err, im.store.Close())
	}
	return im, nil
}

// replay applies the batch at p. Each record first goes to keep, which may pass it over.
func (im *image) replay(p wal.Position, data []byte, keep func(*record) bool) error {
	records, err := decodeRecords(data)
	if err != nil {
		return codec.Damaged(im.log.Key(p), err)
	}
	var batch pebble.Batch
	for _, r := range records {
		// A checkpoint may end in the middle of a slot.
		if r.at <= im.state.clock || !keep(r) {
			continue
		}
		if _, _, err := im.state.step(r, &batch); err != nil {
			return err
		}
	}
	im.next = p.Next()
	if err := mark(&batch, im.next, im.state.clock); err != nil {
		return err
	}
	return im.store.Apply(&batch)
}
