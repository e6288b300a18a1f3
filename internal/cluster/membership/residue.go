package membership

import (
	"context"
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
)

// leasedResidues leaves out residue 0, which is for a process that holds every cell.
const leasedResidues = hlc.Residues - 1

// acquireResidue leases a share of the revisions. Without one, two nodes could give the same revision to two commits.
// It starts from the residue that follows from the node's name, which a restart is likely to find free.
func acquireResidue(ctx context.Context, holder *lease.Holder, tenure *lease.Tenure, among uint64) (cell.Residue, error) {
	first := xxhash.Sum64String(holder.Node) % among
	for i := range among {
		number := 1 + int((first+i)%among)
		key := catalog.ResidueKey(number)
		if err := lease.Create(ctx, holder.Bucket, key, 0); err != nil {
			return cell.Residue{}, err
		}
		held, err := tenure.Acquire(ctx, key)
		if !residueInUse(err) {
			return cell.Residue{Number: number, Lease: held}, err
		}
	}
	return cell.Residue{}, fmt.Errorf("%d nodes are running, and %w", among, errNoResidue)
}

var errNoResidue = errors.New("a cluster has room for no more")

// residueInUse reports whether another residue is worth a try: this one is held, or was last used by a clock far ahead.
func residueInUse(err error) bool {
	return errors.Is(err, kv.ErrNotCellWriter) || errors.Is(err, lease.ErrClockBehind)
}
