package bench

import (
	"context"

	"github.com/picketdb/picket"
)

// DB is a Store that is reached by Picket's own API.
type DB struct{ *picket.DB }

// Put implements Store.
func (db DB) Put(ctx context.Context, key, value []byte) error {
	return db.DB.Update(ctx, func(tx *picket.Tx) error { return tx.Put(key, value) })
}

// Get implements Store.
func (db DB) Get(ctx context.Context, key []byte) error {
	return db.View(ctx, func(tx *picket.Tx) error {
		_, err := tx.Get(key)
		return err
	})
}

// Update implements Store.
func (db DB) Update(ctx context.Context, change func([]byte) []byte, keys ...[]byte) error {
	return db.DB.Update(ctx, func(tx *picket.Tx) error {
		for _, key := range keys {
			old, err := tx.Get(key)
			if err == nil {
				err = tx.Put(key, change(old))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Vacant reports whether no key has the prefix.
func (db DB) Vacant(ctx context.Context, prefix string) (vacant bool, err error) {
	err = db.View(ctx, func(tx *picket.Tx) error {
		for _, err := range tx.Scan(picket.Prefix([]byte(prefix))) {
			return err
		}
		vacant = true
		return nil
	})
	return vacant, err
}

// DeleteRange takes an end that is not in the range.
func (db DB) DeleteRange(ctx context.Context, start, end []byte) error {
	return db.DB.Update(ctx, func(tx *picket.Tx) error { return tx.DeleteRange(picket.Range{Start: start, End: end}) })
}
