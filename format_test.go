package picket_test

import (
	"flag"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/testing/rig"
)

var remake = flag.Bool("remake-fixture", false, "write the fixtures of format 1 again; never once that format is released")

const fixture = "testdata/format1"

var fixtureData = rig.Data{
	"\x00escaped": "v", "a": "in a table", "b\x00\xff": "", "c": "rewritten", "z": "in a table", "d": "decided", "y": "decided",
}

// makeFixture leaves every kind of object and record, and a writer that died with work in doubt.
func makeFixture(t *testing.T) {
	rig.Run(t, []string{"m"}, func(w *rig.World) {
		early := rig.ClockOff(time.Until(hlc.Timestamp(0).Time()) + time.Hour - rig.Skew)
		n := w.Process("first", early, picket.WithRetention(time.Minute)).Node()
		n.Put(rig.Data{"a": "in a table", "b\x00\xff": "", "c": "swept", "z": "in a table"})
		time.Sleep(2 * time.Minute)
		require.NoError(w.T, n.Cell("a").Guard(w.Ctx, "gone", 2))
		n.Checkpoint()
		n.Split("e")
		pin := catalog.Pin{Kind: catalog.Branch, Database: "other", Store: "s3://bucket/other", FirstCell: 5, Tables: w.Keys("cell/2/tables/")[:1]}
		require.NoError(w.T, bucket.CreateText(w.Ctx, w.Client, pin.Key(), pin))
		require.NoError(w.T, n.Close())

		n = w.Process("second", func(c *node.Config) { c.Clock = hlc.NewRuntime(time.Until(n.Clock().Now().Time())) }).Node()
		n.Put(rig.Data{string(keyspace.Stored([]byte("\x00escaped"))): "v", "c": "rewritten", "x": "deleted"})
		deletion := n.Request("", rig.Data{"x": ""})
		deletion.Writes[0].Delete = true
		_, err := n.Commit(w.Ctx, deletion)
		require.NoError(w.T, err)
		_, err = n.Outcome(w.Ctx, n.Request("a", nil).ID)
		require.NoError(w.T, err)

		home, staged := n.Request("a", rig.Data{"d": "decided"}), n.Request("a", rig.Data{"y": "decided"})
		staged.ID = home.ID
		prepared, err := n.Cell("y").Stage(w.Ctx, staged)
		require.NoError(w.T, err)
		_, err = n.Cell("d").Commit(w.Ctx, home, kernel.Proposal{Prepared: int64(prepared), Participants: []string{"\x01m\x00"}})
		require.NoError(w.T, err)
		_, err = n.Cell("z").Stage(w.Ctx, n.Request("a", rig.Data{"z": "never decided"}))
		require.NoError(w.T, err)

		require.NoError(w.T, os.RemoveAll(fixture))
		require.NoError(w.T, os.CopyFS(fixture, w.Save()))
	})
}

func TestAStoreOfFormat1Opens(t *testing.T) {
	if *remake {
		makeFixture(t)
	}
	rig.Run(t, nil, func(w *rig.World) {
		w.Load(os.DirFS(fixture))
		w.Check()
		require.Equal(w.T, fixtureData, w.Read())

		db := w.Process("writer").DB()
		require.Equal(w.T, fixtureData, read(w.T, db))
		put(w.T, db, fixtureData)
		require.NoError(w.T, db.Close())
		require.Equal(w.T, fixtureData, w.Read())
		settings, err := catalog.ReadSettings(w.Ctx, w.Client)
		require.NoError(w.T, err)
		require.Equal(w.T, 2, settings.Format, "a writer that has every cell raises the format")
	})
}
