package clone

import (
	"context"
	"errors"
	"fmt"

	"github.com/oklog/ulid/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/embedded"
	"github.com/picketdb/picket/internal/reader"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
)

func (c *cloner) requireNoPins(ctx context.Context) error {
	pins, err := catalog.ReadPins(ctx, c.source)
	if err == nil && len(pins) > 0 {
		err = fmt.Errorf("the %s in %s needs it where it is: move that first, or delete it and run picket branch --release", pins[0].Kind, pins[0].Store)
	}
	if err != nil {
		return fmt.Errorf("store %s: %w", c.config.Store, err)
	}
	return nil
}

// move returns once the source has handed over.
func (c *cloner) move(ctx context.Context, r *reader.Reader) (layout catalog.Layout, revision hlc.Timestamp, err error) {
	departure := catalog.Departure{To: c.To, Arrival: c.settings.Arrival.ID, Attempt: ulid.Make().String()}
	if err := catalog.Depart(ctx, c.source, departure); err != nil {
		return layout, 0, r.Named(err)
	}
	// To open the database is to fence all its writers.
	config := c.config
	config.Existing, config.Departure = true, departure.Attempt
	n, err := embedded.OpenAll(ctx, config)
	if err == nil {
		err = n.Close()
	} else if held, ok := errors.AsType[*lease.HeldError](err); ok {
		err = r.Named(fmt.Errorf("it is held by node %q: stop every writer, or wait for the lease of one that has died, and move it again", held.Node))
	}
	if err != nil {
		return layout, 0, err
	}
	if layout, revision, err = c.stage(ctx, r, n.Clock().Now()); err != nil {
		return layout, 0, err
	}
	if err := catalog.HandOver(ctx, c.source, departure.Attempt, layout); errors.Is(err, catalog.ErrWithdrawn) {
		return layout, 0, r.Named(err)
	} else if err != nil {
		return layout, 0, r.Named(fmt.Errorf("it may have handed over, so run the move again: %w", err))
	}
	return layout, revision, nil
}

// resumeMove finishes a move that has been decided, or returns moved if that was to another store.
func (c *cloner) resumeMove(ctx context.Context, moved error) (Result, error) {
	err := c.with(ctx, c.config.Store, false, func(source bucket.Client) error {
		old, err := catalog.ReadSettings(ctx, source)
		if err != nil {
			return err
		}
		return c.with(ctx, c.To, false, func(dest bucket.Client) (err error) {
			c.source, c.dest = source, dest
			switch c.settings, err = catalog.ReadSettings(ctx, dest); {
			case err == nil && c.settings.Arrival != nil && old.HandedOver(c.settings.Arrival):
				return c.finish(ctx, *old.Departure.Layout)
			case old.Departure.To != c.To || err == nil && c.settings.Database != old.Database:
				return moved
			}
			return err
		})
	})
	if errors.Is(err, bucket.ErrNoBucket) {
		err = moved
	}
	return Result{Store: c.To, Database: c.settings.Database}, err
}
