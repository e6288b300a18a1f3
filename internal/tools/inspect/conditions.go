package inspect

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/oklog/ulid/v2"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/drivers"
	"github.com/picketdb/picket/internal/storage/catalog"
)

const racers = 16

// CheckConditions tests a store's conditional writes: one at a time, as every writer does, and then in a race.
func CheckConditions(ctx context.Context, location bucket.Location) (err error) {
	driver, err := drivers.Open(ctx, location, false)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, driver.Close()) }()
	client := bucket.NewClient(driver)
	// Nothing is written among somebody's other files.
	if _, err := catalog.Load(ctx, client); errors.Is(err, catalog.ErrForeign) {
		return err
	}
	if err := client.Probe(ctx); err != nil {
		return err
	}
	key := catalog.ScratchPrefix + ulid.Make().String()
	version, err := race(ctx, client, key, bucket.Absent)
	if err == nil {
		_, err = race(ctx, client, key, version)
	}
	return errors.Join(err, client.DeleteIf(context.WithoutCancel(ctx), key, func(bucket.Entry) bool { return true }))
}

func race(ctx context.Context, client bucket.Client, key string, old bucket.Version) (bucket.Version, error) {
	var (
		group   errgroup.Group
		winners atomic.Int64
		won     atomic.Pointer[bucket.Version]
	)
	for range racers {
		group.Go(func() error {
			version, err := client.Swap(ctx, key, []byte(ulid.Make().String()), old)
			if err == nil {
				winners.Add(1)
				won.Store(&version)
			} else if !errors.Is(err, bucket.ErrSuperseded) {
				return err
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return old, err
	}
	if n := winners.Load(); n != 1 {
		return old, fmt.Errorf("%w: %d of %d racing writes succeeded, where one should", bucket.ErrUnsafe, n, racers)
	}
	return *won.Load(), nil
}
