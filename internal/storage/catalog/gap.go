package catalog

import (
	"context"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/kv"
)

// EndGaps ends those that are open at now, unless another writer has done so, and returns the lineage.
func EndGaps(ctx context.Context, c bucket.Client, now hlc.Timestamp) (kv.Lineage, error) {
	stored, err := update(ctx, c, cellsKey, readLayout, func(current bucket.Text[storedLayout]) (storedLayout, error) {
		if !current.Value.Lineage.InGap() {
			return current.Value, errSettled
		}
		for _, a := range current.Value.Lineage.Ancestors {
			if a.InGap() {
				a.Gap.End = now
			}
		}
		return current.Value, nil
	})
	return stored.Value.Lineage, err
}
