package garbage

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/placement"
)

const parallelReads = 16

// unnamedTenures returns the node leases that ran out long ago, and that no cell or residue names.
// One that is named has the ceiling above which a successor must start: see TestTrapANodeLeaseIsCollectedWhileACellNamesIt.
func unnamedTenures(ctx context.Context, c bucket.Client, now time.Time) ([]bucket.Entry, error) {
	dead, err := placement.DeadTenures(ctx, c, now)
	if err != nil || len(dead) == 0 {
		return nil, err
	}
	keys, err := catalog.LeaseKeys(ctx, c)
	if err != nil {
		return nil, err
	}
	named := make([]string, len(keys))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i, key := range keys {
		group.Go(func() error {
			stored, err := lease.Read(ctx, c, key)
			if stored.Value.State == lease.Active {
				named[i] = stored.Value.Tenure
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(dead, func(e bucket.Entry) bool { return slices.Contains(named, e.Key) }), nil
}
