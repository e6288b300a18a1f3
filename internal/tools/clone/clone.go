// Package clone makes a database in one store from that in another: a branch, a copy, or a move.
//
// All three stage the same way. A reader makes the source whole at one revision, and writes
// each cell to the destination as a checkpoint, under an ID that is new with each attempt.
// The destination's layout decides a branch or a copy, and the source's hand-over a move.
package clone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/reader"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/garbage"
	"github.com/picketdb/picket/internal/storage/tables"
)

// A Job is what to make of the store in a node.Config.
type Job struct {
	Kind catalog.Kind
	To   string
	// At is a revision or kv.Now. A move is always of the present.
	At hlc.Timestamp
	// Progress hears of the bytes that are in the destination, from many goroutines.
	Progress func(bytes int64)
}

// A Result is the database that has been made.
type Result struct {
	Store    string `json:"store"`
	Database string `json:"database"`
	// Revision is the source's. It is 0 if an earlier run had chosen it.
	Revision hlc.Timestamp `json:"revision,omitzero"`
}

type cloner struct {
	Job
	config       node.Config // of the source, by its absolute name
	source, dest bucket.Client
	database     string // the source's
	// settings and place are the destination's.
	settings catalog.Settings
	place    string
}

// Run does a job, or finishes one that was cut short.
func Run(ctx context.Context, config node.Config, job Job) (_ Result, err error) {
	c := &cloner{Job: job, config: config}
	if c.config.Store, c.To, err = locate(config.Store, job.To); err != nil {
		return Result{}, fmt.Errorf("%w: %w", kv.ErrConfig, err)
	}
	r, err := reader.Open(ctx, c.config)
	if errors.Is(err, catalog.ErrMoved) && c.Kind == catalog.Move {
		return c.resumeMove(ctx, err)
	} else if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	c.source, c.database = r.Bucket, r.Catalog.Database
	if c.Kind == catalog.Move {
		err = c.requireNoPins(ctx)
	} else if c.At != kv.Now {
		err = cmp.Or(r.Lineage().CheckMoment(c.At), requireKeys(ctx, r, c.At))
	}
	if err != nil {
		return Result{}, err
	}
	var revision hlc.Timestamp
	err = c.with(ctx, c.To, true, func(dest bucket.Client) (err error) {
		c.dest = dest
		revision, err = c.run(ctx, r)
		return err
	})
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("the %s was cut short, so run it again: %w", c.Kind, context.Cause(ctx))
	}
	return Result{c.To, c.settings.Database, revision}, err
}

// requireKeys refuses a moment before the first key, which would make an empty backup.
func requireKeys(ctx context.Context, r *reader.Reader, at hlc.Timestamp) (err error) {
	then, err := r.Snapshot(ctx, kv.Read{At: at})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, then.Close()) }()
	for rest := new(keyspace.Span(span.Span{})); rest != nil; {
		page, err := then.Scan(ctx, kv.Query{Span: *rest, CountOnly: true, Limit: 1000})
		rest = page.Rest
		if err != nil || page.Count > 0 {
			return err
		}
	}
	return fmt.Errorf("the database had no keys at %s", at.Time().Format(time.RFC3339Nano))
}

func locate(source, dest string) (from, to string, err error) {
	var locations [2]bucket.Location
	for i, store := range []string{source, dest} {
		if locations[i], err = bucket.Parse(store); err == nil {
			locations[i], err = locations[i].Absolute()
		}
		if err != nil {
			return "", "", err
		} else if locations[i].InMemory() {
			return "", "", errors.New("a store in memory ends with this process")
		}
	}
	if locations[0].Holds(locations[1]) {
		return "", "", fmt.Errorf("the destination %s is within the source %s", dest, source)
	}
	return locations[0].String(), locations[1].String(), nil
}

func (c *cloner) with(ctx context.Context, store string, create bool, fn func(bucket.Client) error) error {
	driver, err := c.config.OpenBucket(ctx, store, create)
	if err != nil {
		return fmt.Errorf("store %s: %w", store, err)
	}
	if store == c.To {
		c.place, err = driver.Place()
	}
	if err == nil {
		err = fn(bucket.NewClient(driver))
	}
	return errors.Join(err, driver.Close())
}

func (c *cloner) run(ctx context.Context, r *reader.Reader) (revision hlc.Timestamp, err error) {
	decided, err := c.claim(ctx, r)
	if err != nil {
		return 0, fmt.Errorf("store %s: %w", c.To, err)
	}
	var layout catalog.Layout
	switch {
	case decided:
	case c.Kind == catalog.Move:
		layout, revision, err = c.move(ctx, r)
	default:
		layout, revision, err = c.stage(ctx, r, 0)
	}
	if err != nil {
		return 0, err
	}
	return revision, c.finish(ctx, layout)
}

// claim makes an empty destination this job's, and reports whether an earlier run has given it a layout.
func (c *cloner) claim(ctx context.Context, r *reader.Reader) (decided bool, err error) {
	found, err := catalog.Load(ctx, c.dest)
	if errors.Is(err, catalog.ErrNoDatabase) || errors.Is(err, catalog.ErrUnfinished) {
		id := ulid.Make().String()
		s := catalog.Settings{Format: codec.Format, Database: id, Retention: r.Catalog.Retention, Holder: id}
		s.Arrival = &catalog.Arrival{Kind: c.Kind, From: c.config.Store, Source: r.Instance, ID: id}
		if c.Kind == catalog.Move {
			s.Database = r.Catalog.Database
		}
		if err := c.dest.Probe(ctx); err != nil {
			return false, err
		}
		found, err = catalog.Expect(ctx, c.dest, s)
	}
	c.settings = found.Settings
	switch a := found.Arrival; {
	// A move that has been decided comes by resumeMove. This source has not handed over, so it is not that one.
	case a == nil || a.Kind != c.Kind || a.Source != r.Instance || err == nil && c.Kind == catalog.Move:
		return false, cmp.Or(err, errors.New("there is a database already, and it was left as it is"))
	case !errors.Is(err, catalog.ErrUnfinished):
		return true, err
	case found.Retention != r.Catalog.Retention:
		return false, catalog.SetRetention(ctx, c.dest, time.Duration(r.Catalog.Retention))
	}
	return false, nil
}

// stage writes all of the destination but its layout, which it returns. The new cells start above the ceiling.
func (c *cloner) stage(ctx context.Context, r *reader.Reader, ceiling hlc.Timestamp) (layout catalog.Layout, revision hlc.Timestamp, err error) {
	err = r.Export(ctx, c.At, func(source reader.Source) (err error) {
		at, cells, followers := source.Revision, source.Cells, source.Followers
		first, err := catalog.ReserveCells(ctx, c.dest, cells, uint64(len(cells)))
		if err != nil {
			return err
		}
		lenders := append(slices.Clone(r.Catalog.Lenders), catalog.Lender{Store: c.config.Store, Below: first})
		layout, revision = catalog.Layout{Lineage: c.lineage(r.Lineage(), source)}, at
		if c.Kind == catalog.Branch {
			layout.Lenders = lenders
		}
		// A move needs no pins: whoever could collect a table has called it off.
		if c.Kind != catalog.Move {
			defer c.unpinIfFailed(ctx, first, &err)
			if err = c.pin(ctx, lenders, first, cells, followers); err != nil {
				return err
			}
		}
		starts := make([]catalog.Start, len(cells))
		for i, f := range followers {
			to := tables.Export{Bucket: c.dest, Borrow: c.Kind == catalog.Branch, Progress: c.Progress}
			if starts[i], err = f.Export(ctx, at, source.Reservations, first+uint64(i), to); err != nil {
				return host.CellError(cells[i], err)
			}
			starts[i].Ceiling, layout.Cells = max(starts[i].Ceiling, ceiling), append(layout.Cells, starts[i].Cell)
		}
		return catalog.CreateCells(ctx, c.dest, starts...)
	})
	return layout, revision, err
}

// lineage returns the destination's. After a move it is still the same database.
func (c *cloner) lineage(parent kv.Lineage, source reader.Source) kv.Lineage {
	if c.Kind == catalog.Move {
		parent.Place = c.place
		return parent
	}
	return parent.Child(c.place, source.Shares, source.Revision)
}

// finish gives the destination that layout, unless it has one, and frees what the source need no longer keep for it.
func (c *cloner) finish(ctx context.Context, layout catalog.Layout) (err error) {
	layout, err = catalog.Arrive(ctx, c.dest, layout)
	if err == nil {
		var chosen uint64
		if n := len(layout.Lenders); n > 0 {
			chosen = layout.Lenders[n-1].Below
		}
		err = c.unpin(ctx, func(p catalog.Pin) bool {
			// A branch that has been copied by hand shares its id with one that still needs its pins.
			return p.Database == c.settings.Database && p.FirstCell != chosen && (c.Kind != catalog.Move || p.Store == c.config.Store)
		})
	}
	if err == nil && c.Kind == catalog.Move {
		if err = catalog.Departed(ctx, c.source); err == nil {
			err = garbage.Vacate(ctx, c.source)
		}
	}
	if err == nil {
		err = catalog.Arrived(ctx, c.dest)
	}
	if err != nil {
		return fmt.Errorf("the %s is not finished, so run it again: %w", c.Kind, err)
	}
	return nil
}
