package catalog

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/picketdb/picket/internal/bucket"
)

// CoordinatorPrefix is where the coordinators' epochs are.
const CoordinatorPrefix = "coordinators/"

// A Coordinator is the last start of one node's coordinator.
type Coordinator struct {
	Epoch  uint32 `json:"epoch"`
	Holder string `json:"holder"`
}

// NextEpoch takes a new epoch for the coordinator called name, above its last and above floor.
func NextEpoch(ctx context.Context, c bucket.Client, name, holder string, floor uint32) (uint32, error) {
	read := func(ctx context.Context, c bucket.Client, key string) (bucket.Text[Coordinator], error) {
		text, err := bucket.ReadText[Coordinator](ctx, c, key)
		if errors.Is(err, bucket.ErrNotFound) {
			err = nil
		}
		return text, err
	}
	stored, err := bucket.UpdateText(ctx, c, CoordinatorPrefix+name, read,
		func(current bucket.Text[Coordinator]) (Coordinator, error) {
			last := max(current.Value.Epoch, floor)
			if last == math.MaxUint32 {
				return Coordinator{}, fmt.Errorf("node %q has used all its epochs: give it another name", name)
			}
			return Coordinator{Epoch: last + 1, Holder: holder}, nil
		})
	return stored.Value.Epoch, err
}
