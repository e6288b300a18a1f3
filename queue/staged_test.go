package queue_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/queue"
	"github.com/picketdb/picket/txn"
	"github.com/picketdb/picket/txn/pickettxn"
)

// One job's Finish is in a stage whose outside log has yet to decide. Another job fails once.
func TestAStagedFinishHoldsUpNoOtherJob(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		t, db, jobs := w.T, w.Process("writer").DB(), queue.New("jobs")
		ctx, stop := context.WithCancel(w.Ctx)
		retried := make(chan struct{}, 1)
		done := rig.Go(func() error {
			return jobs.Work(ctx, db, queue.Options{}, func(ctx context.Context, job *queue.Job) error {
				switch {
				case string(job.Payload) == "staged":
					return pickettxn.New("shop", db).Stage(ctx, txn.ID{Coordinator: "outside"}, func(_ context.Context, tx *picket.Tx) error { return job.Finish(tx) })
				case job.Attempt == 1:
					return errors.New("try again")
				}
				retried <- struct{}{}
				return nil
			})
		})
		defer func() {
			stop()
			require.NoError(t, <-done)
		}()
		require.NoError(t, db.Update(ctx, func(tx *picket.Tx) error { return jobs.Enqueue(tx, []byte("staged")) }))
		time.Sleep(time.Minute)
		require.NoError(t, db.Update(ctx, func(tx *picket.Tx) error { return jobs.Enqueue(tx, []byte("other")) }))
		time.Sleep(5 * time.Minute)
		require.Len(t, retried, 1, "its backoff is a second")
	})
}
