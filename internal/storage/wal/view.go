package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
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
	// MaxLag is 0 in a view of format 1: see Lag.
	MaxLag codec.Duration `json:"max_lag,omitzero"`
	// Reported is set by a primary that says, in its node lease, how far the bucket is complete.
	Reported bool `json:"reported,omitempty"`
	// LossAccepted lets a successor go on with fewer replicas than the recovery quorum.
	LossAccepted bool `json:"loss_accepted,omitempty"`
}

// Format1Lag is the Lag of every view that the release of format 1 makes, and what its readers assume of any.
const Format1Lag = 5 * time.Second

// Lag is the most by which a batch that the members acknowledge is newer than any that the bucket lacks. The view may be nil.
func (v *View) Lag() time.Duration {
	if v == nil || v.MaxLag == 0 {
		return Format1Lag
	}
	return time.Duration(v.MaxLag)
}

// RecoveryQuorum is how many members have one in common with every write quorum.
func (v View) RecoveryQuorum() int { return len(v.Members) - v.WriteQuorum + 1 }

var errAsWanted = errors.New("the view needs no change")

// AcceptLoss lets the next writer end a view with whichever of its replicas it can reach. It does nothing if the view is over.
// It may write the same body as another caller, and both are then right to take it for their own.
func (l Log) AcceptLoss(ctx context.Context, id ViewID) error {
	_, err := bucket.UpdateText(ctx, l.bucket, l.ManifestKey(), bucket.RequireText[Manifest],
		func(current bucket.Text[Manifest]) (Manifest, error) {
			m := current.Value
			if m.View == nil || m.View.ID != id || m.View.LossAccepted {
				return m, errAsWanted
			}
			m.View.LossAccepted = true
			m.Writes++
			return m, nil
		})
	if errors.Is(err, errAsWanted) {
		return nil
	}
	return err
}
