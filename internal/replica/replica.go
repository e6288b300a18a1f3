// Package replica lets a cell acknowledge commits from a few nodes' disks, ahead of the bucket.
//
// A cell's writer is the primary of a view, which is in the cell's manifest before anything is
// acknowledged under it. The members keep the batches that the bucket lacks. A successor seals enough of them to
// meet every write quorum, and takes the longest tail. When a successor may start is for the lease and the witnesses to say.
//
// One view never turns into another. The primary puts all it has in the bucket, clears the view from the
// manifest, and only then starts the next. A successor does the same. So a member that hears of a
// later view may forget all earlier ones.
package replica

import (
	"fmt"

	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// MaxReplicas is the size of the largest view.
const MaxReplicas = 9

// A Quorum is how many nodes keep a cell's tail, and how many of them acknowledge a commit.
type Quorum struct {
	Replicas int
	// Write is a majority if it is 0.
	Write int
}

// Writes returns the write quorum.
func (q Quorum) Writes() int {
	if q.Write == 0 {
		return q.Replicas/2 + 1
	}
	return q.Write
}

// Validate refuses a quorum that cannot keep the promise. The zero Quorum has no replicas.
func (q Quorum) Validate() error {
	switch n, w := max(q.Replicas, 1), q.Writes(); {
	case q.Replicas < 0 || n > MaxReplicas:
		return fmt.Errorf("the number of replicas is %d, and must be from 1 to %d", q.Replicas, MaxReplicas)
	case w > n:
		return fmt.Errorf("the write quorum is %d, and must be no more than the number of replicas, which is %d", w, n)
	case w < min(n, 2):
		return fmt.Errorf("the write quorum is %d, and must be at least %d, or the loss of one disk would lose commits", w, min(n, 2))
	}
	return nil
}

func newOrder(kind pb.Order_Kind, cell uint64, view wal.ViewID, disk string) *pb.Order {
	return &pb.Order{Kind: kind, Cell: cell, Epoch: view.Epoch, View: view.Number, Disk: disk}
}

func viewOf(o *pb.Order) wal.ViewID { return wal.ViewID{Epoch: o.GetEpoch(), Number: o.GetView()} }
