package checkpoint

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/cell/machine"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/mvcc"
	"github.com/picketdb/picket/internal/storage/tables"
	"github.com/picketdb/picket/internal/storage/wal"
)

// An Image is a cell as rebuilt from the bucket: a checkpoint, and the log after it.
type Image struct {
	Log   wal.Log
	LSM   *tables.LSM
	State *machine.State
	// Next is the first slot of which the LSM may lack some.
	Next wal.Position
}

// OpenImage opens a manifest's checkpoint and recap for the writer of an epoch, or with epoch 0 for a reader.
// The caller closes its LSM.
func OpenImage(ctx context.Context, env *tables.Env, info catalog.Cell, m wal.Manifest, epoch uint64) (*Image, error) {
	base, err := tables.Load(ctx, env.Bucket, m.Checkpoint)
	if err != nil {
		return nil, err
	}
	lsm, err := env.Open(base, info.Folder(), epoch)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { lsm.Abort(context.Cause(ctx)) })
	defer stop()
	im := &Image{Log: wal.New(env.Bucket, info.Folder()), LSM: lsm}
	err = lsm.Use(func(db *pebble.DB) error { return im.load(db, info.Span, m.Replay) })
	if err == nil && m.Recap != nil {
		err = im.replayRecap(m.Recap)
	}
	if err != nil {
		return nil, errors.Join(err, lsm.Close())
	}
	return im, nil
}

func (im *Image) load(db *pebble.DB, keys span.Span, logStart wal.Position) (err error) {
	im.State, im.Next, err = machine.LoadState(mvcc.Rows{DB: db})
	if err != nil || !im.Next.Before(logStart) {
		return err
	}
	// Only a checkpoint that is inherited ends before the cell's own log starts.
	im.Next = logStart
	var batch pebble.Batch
	if err := im.State.Confine(keys, &batch); err != nil {
		return err
	}
	return db.Apply(&batch, pebble.NoSync)
}

// Replay applies the slot at p. Each record first goes to keep, which may pass it over.
func (im *Image) Replay(p wal.Position, data []byte, keep func(*machine.Record) bool) error {
	records, err := machine.DecodeRecords(data)
	if err != nil {
		return codec.Damaged(im.Log.Key(p), err)
	}
	return im.advance(records, keep, p.Next())
}

func (im *Image) replayRecap(recap *wal.Recap) error {
	records, err := machine.DecodeRecords(recap.Records)
	if err != nil {
		return codec.Damaged(im.Log.ManifestKey(), err)
	}
	return im.advance(records, func(*machine.Record) bool { return true }, recap.End)
}

// SkipTo moves on to a position before which the log has no more records.
func (im *Image) SkipTo(next wal.Position) error { return im.advance(nil, nil, next) }

func (im *Image) advance(records []*machine.Record, keep func(*machine.Record) bool, next wal.Position) error {
	var batch pebble.Batch
	if err := im.State.Replay(records, keep, next, &batch); err != nil {
		return err
	}
	im.Next = next
	return im.LSM.Apply(&batch)
}
