// Package drill stages failures under a scratch prefix of a store, and checks that the promises hold.
package drill

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/drivers"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/catalog"
)

const (
	drillTimeout, cleanupTimeout = 5 * time.Minute, time.Minute
	// The lease is short, so that a takeover is quick.
	drillLease = 2 * time.Second
)

// ErrBroken reports a promise that did not hold.
var ErrBroken = errors.New("a promise was broken")

func broken(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrBroken, fmt.Sprintf(format, args...))
}

// A Stage is what a drill runs on.
type Stage struct {
	// Actor returns a command that calls Act with its standard input and output.
	Actor func(context.Context) *exec.Cmd
	// Narrate gets each step as a sentence.
	Narrate func(string)

	store    bucket.Location
	cacheDir string
}

func (s Stage) say(format string, args ...any) { s.Narrate(fmt.Sprintf(format, args...)) }

// Run runs a drill in a place of its own, which it then removes. It touches nothing else in the store.
func (s Stage) Run(ctx context.Context, store bucket.Location, drill func(context.Context, Stage) error) (err error) {
	if store.InMemory() {
		return errors.New("a drill needs a store that several processes can reach: use a directory or a bucket")
	}
	if err := refuseForeign(ctx, store); err != nil {
		return fmt.Errorf("store %s: %w", store, err)
	}
	if s.cacheDir, err = os.MkdirTemp("", "picket-drill-"); err != nil {
		return err
	}
	s.store = store.Join(catalog.ScratchPrefix + ulid.Make().String())
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		err = errors.Join(err, drivers.Destroy(ctx, s.store), os.RemoveAll(s.cacheDir))
	}()
	ctx, cancel := context.WithTimeoutCause(ctx, drillTimeout, fmt.Errorf("the drill did not end in %s", drillTimeout))
	defer cancel()
	s.say("Working under %s.", s.store)
	return drill(ctx, s)
}

func refuseForeign(ctx context.Context, store bucket.Location) error {
	driver, err := drivers.Open(ctx, store, true)
	if err != nil {
		return err
	}
	if _, err = catalog.Load(ctx, bucket.NewClient(driver)); errors.Is(err, catalog.ErrNoDatabase) {
		err = nil
	}
	return errors.Join(err, driver.Close())
}

func (s Stage) config(name string, borders ...string) node.Config {
	config := node.NewConfig(s.store.String())
	config.Name, config.CacheDir, config.LeaseWait = name, s.cacheDir, time.Minute
	for _, border := range borders {
		config.Borders = append(config.Borders, []byte(border))
	}
	return config
}

// using opens a database for the length of fn.
func using(ctx context.Context, config node.Config, fn func(*picket.DB) error) error {
	db, err := picket.Open(ctx, config.Store, func(c *node.Config) { *c = config })
	if err != nil {
		return err
	}
	err = fn(db)
	return errors.Join(err, db.Close())
}

// read returns all that a reader with no lease sees.
func (s Stage) read(ctx context.Context) (map[string]string, error) {
	config, all := s.config("reader"), map[string]string{}
	config.ReadOnly = true
	return all, using(ctx, config, func(db *picket.DB) error {
		return db.View(ctx, func(tx *picket.Tx) error {
			for item, err := range tx.Scan(picket.Range{}) {
				if err != nil {
					return err
				}
				all[string(item.Key)] = string(item.Value)
			}
			return nil
		})
	})
}
