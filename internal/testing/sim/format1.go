package sim

import (
	"errors"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
)

// CreateInFormat1 makes the database as that format's release does. For a while, a process of that release has
// a residue there, which keeps the format from being raised. It comes before any machine is started.
func (c *Cluster) CreateInFormat1(held time.Duration) error {
	ctx, client, first := c.ctx, c.World.Client, catalog.Cell{ID: 1}.LeaseKey()
	if _, err := node.Create(ctx, c.World.Process("old").Config); err != nil {
		return err
	}
	_, err := bucket.UpdateText(ctx, client, "format", bucket.RequireText[catalog.Settings], func(s bucket.Text[catalog.Settings]) (catalog.Settings, error) {
		s.Value.Format = 0
		return s.Value, nil
	})
	if err == nil {
		// That release does not mark the first cell's lease.
		err = errors.Join(client.Delete(ctx, first), lease.Create(ctx, client, first, 0))
	}
	if err != nil || held == 0 {
		return err
	}
	old := lease.Record{Node: "old", Holder: "old", Generation: 1, State: lease.Active, Duration: codec.Duration(held)}
	return bucket.CreateText(ctx, client, catalog.ResidueKey(hlc.Residues-1), old)
}
