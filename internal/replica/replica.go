// Package replica lets a cell acknowledge commits from a few nodes' disks, ahead of the bucket.
//
// A cell's writer is the primary of a view, which is in the cell's manifest before anything is
// acknowledged under it. The members keep the batches that the bucket lacks, and grant the primary a
// short read lease. A successor seals enough of them to meet every write quorum, and takes the longest tail.
//
// One view never turns into another. The primary puts all it has in the bucket, clears the view from the
// manifest, and only then starts the next. A successor does the same. So a member that hears of a
// later view may forget all earlier ones.
package replica

import (
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

const (
	beatInterval = 100 * time.Millisecond
	// grantTime is the length of a read lease. The primary ends its own use of one driftMargin sooner.
	grantTime, driftMargin = 5 * beatInterval, 20 * time.Millisecond
	// A backup suspects a primary after suspectAfter of silence. One that has heard it within vouchTime speaks for it.
	suspectAfter, vouchTime = 3 * beatInterval, 2 * beatInterval

	// MaxLag is the most by which a batch that replicas acknowledge is newer than any that the bucket lacks.
	MaxLag = 5 * time.Second

	// MaxReplicas is the size of the largest view.
	MaxReplicas = 9
)

// A Quorum is how many nodes keep a cell's tail, and how many of them acknowledge a commit.
type Quorum struct {
	Replicas int
	// Write is a majority if it is 0.
	Write int
}

func (q Quorum) write() int {
	if q.Write == 0 {
		return q.Replicas/2 + 1
	}
	return q.Write
}

// Validate refuses a quorum that cannot keep the promise. The zero Quorum has no replicas.
func (q Quorum) Validate() error {
	switch n, w := max(q.Replicas, 1), q.write(); {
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
