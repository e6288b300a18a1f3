package expiry

import (
	"context"

	"github.com/picketdb/picket/internal/kv"
)

// ExpireAs does what the writer of an epoch does once it has found a lease run out.
func ExpireAs(ctx context.Context, db kv.Transactor, epoch, id int64) error {
	_, err := kv.Update(ctx, db, func(t *kv.Tx) error {
		g, err := find(t, id)
		if err == nil {
			_, err = endGrant(t, epoch, id, g)
		}
		return err
	})
	return err
}
