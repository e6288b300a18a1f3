package clone

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/reader"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/garbage"
	"github.com/picketdb/picket/internal/storage/wal"
)

// unpinTime is what a job that has failed or been cancelled spends on taking its pins back.
const unpinTime = 10 * time.Second

// pin keeps the followers' tables from collection, each in the store that has it. It
// returns wal.ErrCollected if it came too late for one. The last lender is the source.
func (c *cloner) pin(ctx context.Context, r *reader.Reader, source reader.Source, lenders catalog.Lenders, first uint64) error {
	byStore := map[string][]string{c.config.Store: nil}
	for _, f := range source.Followers {
		for _, key := range f.Tables() {
			byStore[lenders.Of(key)] = append(byStore[lenders.Of(key)], key)
		}
	}
	for store, keys := range byStore {
		pin := catalog.Pin{Kind: c.Kind, Database: c.settings.Database, Store: c.To, FirstCell: first, Tables: slices.Compact(slices.Sorted(slices.Values(keys)))}
		create := func(b bucket.Client) error { return bucket.CreateText(ctx, b, pin.Key(), pin) }
		var err error
		if store == c.config.Store {
			err = create(c.source)
		} else {
			err = c.within(ctx, store, create)
		}
		if err != nil {
			return err
		}
	}
	claims, err := garbage.Claims(ctx, c.source, source.Cells)
	if err != nil {
		return err
	}
	for i, f := range source.Followers {
		if slices.ContainsFunc(f.Tables(), func(key string) bool { return !claims[i].Kept[key] }) {
			return wal.ErrCollected
		}
	}
	// The manifests of a copy's earlier moment keep nothing: see TestTrapABranchPinsAMomentThatARefreshHasReplaced.
	if err := r.Catalog.CheckCurrent(ctx, c.source); err != nil {
		return err
	}
	return catalog.CheckHere(ctx, c.source, c.database)
}

func (c *cloner) unpinIfFailed(ctx context.Context, first uint64, failure *error) {
	if *failure == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unpinTime)
	defer cancel()
	if err := c.unpin(ctx, func(p catalog.Pin) bool { return p.Database == c.settings.Database && p.FirstCell == first }); err != nil {
		c.config.Logger.Warn("the source keeps tables for this until it is run again or released", "error", err)
	}
}

// unpin removes pins from the stores that the source is a branch of, and then from the source.
func (c *cloner) unpin(ctx context.Context, doomed func(catalog.Pin) bool) error {
	layout, err := catalog.ReadLayout(ctx, c.source)
	if err != nil {
		return c.inSource(err)
	}
	remove := func(b bucket.Client) error {
		pins, err := catalog.ReadPins(ctx, b)
		for _, pin := range pins {
			if err == nil && doomed(pin) {
				err = b.Delete(ctx, pin.Key())
			}
		}
		return err
	}
	for _, lender := range layout.Lenders {
		if err := c.within(ctx, lender.Store, remove); err != nil && !errors.Is(err, bucket.ErrNoBucket) {
			return err
		}
	}
	return c.inSource(remove(c.source))
}

// Release frees the tables that a store keeps for a branch, or an unfinished copy, that has been deleted.
func Release(ctx context.Context, config node.Config, branch string) error {
	c, err := newCloner(config, Job{To: branch})
	if err != nil {
		return err
	}
	return c.with(ctx, c.config.Store, false, func(source bucket.Client) error {
		c.source = source
		pins, err := c.pinsOfDest(ctx)
		if err != nil {
			return err
		}
		present, err := c.present(ctx)
		if err != nil {
			return err
		}
		// Another branch may be made there at any moment.
		doomed := func(p catalog.Pin) bool {
			return p.Database != present && slices.ContainsFunc(pins, func(old catalog.Pin) bool { return old.Database == p.Database })
		}
		if !slices.ContainsFunc(pins, doomed) {
			return fmt.Errorf("the %s in %s is still there: delete it first, or make it whole with picket move", pins[0].Kind, c.To)
		}
		return c.unpin(ctx, doomed)
	})
}

// pinsOfDest goes by the whole URL. Another profile may lead to a server where nothing is, and the branch would pass for deleted.
func (c *cloner) pinsOfDest(ctx context.Context) ([]catalog.Pin, error) {
	all, err := catalog.ReadPins(ctx, c.source)
	pins := slices.DeleteFunc(slices.Clone(all), func(p catalog.Pin) bool { return p.Store != c.To })
	if err != nil || len(pins) > 0 {
		return pins, c.inSource(err)
	}
	hint := "picket status lists its branches"
	if i := slices.IndexFunc(all, func(p catalog.Pin) bool { return address(p.Store) == address(c.To) }); i >= 0 {
		hint = fmt.Sprintf("it does for %s, so give that URL, where its profile leads to the server that had the branch", all[i].Store)
	}
	return nil, fmt.Errorf("store %s keeps nothing for %s: %s", c.config.Store, c.To, hint)
}

// present returns the database that is in the destination, if there is one.
func (c *cloner) present(ctx context.Context) (database string, err error) {
	err = c.within(ctx, c.To, func(dest bucket.Client) error {
		found, err := catalog.Load(ctx, dest)
		if err == nil || errors.Is(err, catalog.ErrUnfinished) {
			database, err = found.Database, nil
		}
		return err
	})
	for _, absent := range []error{bucket.ErrNoBucket, catalog.ErrNoDatabase, catalog.ErrMoved, catalog.ErrForeign} {
		if errors.Is(err, absent) {
			return "", nil
		}
	}
	return database, err
}
