package catalog

import (
	"context"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/lease"
)

// LineageAt returns the lineage of a database that is found in a place. If its files were copied
// there, that is a new one, which is stored if store is set.
func LineageAt(ctx context.Context, c bucket.Client, layout Layout, place string, store bool) (kv.Lineage, error) {
	if layout.Lineage.Place == place {
		return layout.Lineage, nil
	}
	shares := make([]kv.Share, len(layout.Cells))
	var first lease.Record
	for i, cell := range layout.Cells {
		held, err := lease.Read(ctx, c, cell.LeaseKey())
		if err != nil && !codec.IsUnreadable(err) {
			return kv.Lineage{}, err
		}
		if i == 0 {
			first = held.Value
		}
		// Of a cell that is damaged, or was copied while it had a writer, nobody can say how far the copy goes.
		shares[i] = kv.Share{Start: cell.Span.Start, Through: held.Value.FinalUnder(first)}
	}
	child := layout.Lineage.Child(place, shares, hlc.Max)
	if !store {
		return child, nil
	}
	stored, err := update(ctx, c, cellsKey, readLayout, func(current bucket.Text[storedLayout]) (storedLayout, error) {
		if current.Value.Lineage.Place == place {
			return current.Value, errSettled
		}
		current.Value.Lineage = child
		return current.Value, nil
	})
	return stored.Value.Lineage, err
}
