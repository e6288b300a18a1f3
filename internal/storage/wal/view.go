package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
)

// A ViewID orders a cell's views. A writer numbers those of its own epoch.
type ViewID struct {
	Epoch  uint64 `json:"epoch"`
	Number uint64 `json:"number"`
}

// Compare is negative if id is the older.
func (id ViewID) Compare(other ViewID) int {
	return cmp.Or(cmp.Compare(id.Epoch, other.Epoch), cmp.Compare(id.Number, other.Number))
}

func (id ViewID) String() string { return fmt.Sprintf("%d.%d", id.Epoch, id.Number) }

// A Member is one replica. It is its disk that counts, and the rest says where that was.
type Member struct {
	Node    string `json:"node"`
	Address string `json:"address"`
	Disk    string `json:"disk"`
}

// A View says which replicas may acknowledge commits in place of the log.
type View struct {
	ID ViewID `json:"id"`
	// Generation is that of the primary's lease.
	Generation uint64 `json:"lease_generation"`
	// Members has the primary first.
	Members     []Member `json:"members"`
	WriteQuorum int      `json:"write_quorum"`
	// Floor is at or above every timestamp that the primary used before it needed the members' grants.
	Floor hlc.Timestamp `json:"floor"`
	// Reported is set by a primary that says, in its lease and its heartbeat, how far the bucket is complete.
	Reported bool `json:"reported,omitempty"`
	// Closed is set by a backup that takes over. That write fails the primary's next, so it cannot leave the view.
	Closed bool `json:"closed,omitempty"`
	// LossAccepted lets a successor go on with fewer replicas than the recovery quorum.
	LossAccepted bool `json:"loss_accepted,omitempty"`
}

// RecoveryQuorum is how many members have one in common with every write quorum.
func (v View) RecoveryQuorum() int { return len(v.Members) - v.WriteQuorum + 1 }

// ErrViewOver reports that the manifest no longer has a view.
var ErrViewOver = errors.New("the view is over")

var errAsWanted = errors.New("the view needs no change")

// CloseView keeps a primary from leaving a view, unless a successor has begun, which does the same.
func (l Log) CloseView(ctx context.Context, id ViewID) error {
	return l.changeView(ctx, id, func(m Manifest) bool {
		closed := m.View.Closed || m.Epoch > id.Epoch
		m.View.Closed = true
		return !closed
	})
}

// AcceptLoss lets the next writer end a view with whichever of its replicas it can reach.
func (l Log) AcceptLoss(ctx context.Context, id ViewID) error {
	return l.changeView(ctx, id, func(m Manifest) bool {
		accepted := m.View.LossAccepted
		m.View.LossAccepted = true
		return !accepted
	})
}

// changeView may write the same body as another caller, and both are then right to take it for their own.
func (l Log) changeView(ctx context.Context, id ViewID, edit func(Manifest) (changed bool)) error {
	_, err := bucket.UpdateText(ctx, l.bucket, l.ManifestKey(), bucket.RequireText[Manifest],
		func(current bucket.Text[Manifest]) (Manifest, error) {
			m := current.Value
			if m.View == nil || m.View.ID != id {
				return m, ErrViewOver
			} else if !edit(m) {
				return m, errAsWanted
			}
			m.Writes++
			return m, nil
		})
	if errors.Is(err, errAsWanted) {
		return nil
	}
	return err
}
