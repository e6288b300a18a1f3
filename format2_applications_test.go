package picket_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/txn"
	"github.com/picketdb/picket/txn/pickettxn"
)

const applicationsFixture = "testdata/format2-applications"

// useNewForms leaves a key with a deadline, and a stage of an outside log, under a prefix.
func useNewForms(w *rig.World, prefix string) {
	db := w.Process("application").DB()
	putFor(w.T, db, prefix+"session", "mine", time.Hour)
	require.NoError(w.T, pickettxn.New("shop", db).Stage(w.Ctx, txn.ID{Coordinator: prefix}, func(_ context.Context, tx *picket.Tx) error {
		return errors.Join(tx.Add([]byte(prefix+"count"), -7), tx.Append([]byte(prefix+"log/"), []byte("confirmed")))
	}))
	require.NoError(w.T, db.Close())
}

func TestTheRecordsOfFormat2Open(t *testing.T) {
	prefixes := []string{"p-tables/", "q-log/"}
	if *remake2 {
		rig.Run(t, []string{"m"}, func(w *rig.World) {
			useNewForms(w, prefixes[0])
			n := w.Process("checkpointer").Node()
			n.Checkpoint()
			require.NoError(t, n.Close())
			useNewForms(w, prefixes[1])
			stageAppend(w, w.Process("stager").Node())
			require.NoError(t, errors.Join(os.RemoveAll(applicationsFixture), os.CopyFS(applicationsFixture, w.Save())))
		})
	}
	rig.Run(t, nil, func(w *rig.World) {
		time.Sleep(time.Minute) // its timestamps are from the first seconds of virtual time
		w.Load(os.DirFS(applicationsFixture))
		w.Check()
		require.ElementsMatch(w.T, []string{"staged", "mine", "mine"}, slices.Collect(maps.Values(w.Read())))
		db := w.Process("writer").DB()
		for _, prefix := range prefixes {
			brief, cancel := context.WithTimeout(w.Ctx, time.Minute)
			require.ErrorContains(w.T, rig.Put(brief, db, rig.Data{prefix + "count": "0"}), "locked by a transaction of package txn")
			cancel()
			require.NoError(w.T, pickettxn.New("shop", db).Confirm(w.Ctx, txn.ID{Coordinator: prefix}))
		}
		time.Sleep(time.Hour)
		require.Equal(w.T, []string{"p-tables/session", "q-log/session"}, deletes(w.T, db))
		require.ElementsMatch(w.T, []string{"staged", "-7", "-7", "confirmed", "confirmed"}, slices.Collect(maps.Values(read(w.T, db))))
	})
}
