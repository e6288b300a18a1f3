package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/client"
	"github.com/picketdb/picket/internal/embedded"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/tools/inspect"
)

// defaultWait lets commands that run at the same moment take turns.
const defaultWait = 2 * time.Second

// data adds the flags of a command that can reach a cluster in place of a store.
func (a *app) data(cmd *cobra.Command) *cobra.Command {
	flags := cmd.Flags()
	flags.StringVar(&a.endpoints, "endpoints", "", "nodes to connect to in place of a store, as `HOST:PORT,...`; also PICKET_ENDPOINTS")
	a.addCredentials(cmd)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch store := flags.Changed("store"); {
		case store && a.endpoints != "":
			return usagef("give --store or --endpoints, not both")
		case store || a.endpoints != "":
		case os.Getenv("PICKET_STORE") != "" && os.Getenv("PICKET_ENDPOINTS") != "":
			return usagef("PICKET_STORE and PICKET_ENDPOINTS may be different databases: unset one, or give --store or --endpoints")
		default:
			a.endpoints = os.Getenv("PICKET_ENDPOINTS")
		}
		if a.endpoints == "" && a.login.given != "" {
			return usagef("--user goes with --endpoints: whoever has the store needs no login, and no role limits them")
		}
		return nil
	}
	return cmd
}

// writing adds the flags of a command that may become the writer.
func (a *app) writing(cmd *cobra.Command) *cobra.Command {
	a.addWait(cmd)
	return a.data(cmd)
}

func (a *app) addWait(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&a.config.LeaseWait, "wait", defaultWait, "how long to wait for another writer to finish")
}

// target is the flag that names where the command went.
func (a *app) target() string {
	if a.endpoints != "" {
		return fmt.Sprintf("--endpoints %q", a.endpoints)
	}
	return fmt.Sprintf("--store %q", a.config.Store)
}

// openDB takes no lease if it is only to read.
func (a *app) openDB(ctx context.Context, write bool) (*picket.DB, error) {
	using := func(config node.Config) picket.Option { return func(c *node.Config) { *c = config } }
	return connect(ctx, a, write,
		func(endpoints string, config node.Config) (*picket.DB, error) {
			return picket.Dial(ctx, endpoints, using(config))
		},
		func(config node.Config) (*picket.DB, error) { return picket.Open(ctx, config.Store, using(config)) })
}

// withDB opens the database for the length of fn.
func (a *app) withDB(ctx context.Context, write bool, fn func(*picket.DB) error) error {
	db, err := a.openDB(ctx, write)
	if err != nil {
		return err
	}
	return closeAfter(db, fn(db))
}

func dial(ctx context.Context, endpoints string, config node.Config) (*client.Client, error) {
	return client.Dial(ctx, endpoints, client.Config{
		Network: config.Network, TLS: config.TLS, User: config.User, Password: config.Password, Logger: config.Logger, FindNodes: config.FindNodes,
	})
}

// withWriter is withDB for the commands that go below the library's API.
func (a *app) withWriter(ctx context.Context, fn func(context.Context, kv.Backend) error) error {
	w, err := connect(ctx, a, true,
		func(endpoints string, config node.Config) (kv.Backend, error) { return dial(ctx, endpoints, config) },
		func(config node.Config) (kv.Backend, error) { return embedded.Open(ctx, config) })
	if err != nil {
		return err
	}
	return closeAfter(w, fn(ctx, w))
}

func closeAfter(db io.Closer, err error) error {
	// The exit code says what became of the commit, and closing cannot change that.
	if closeErr := db.Close(); closeErr != nil && err == nil {
		fmt.Fprintln(os.Stderr, "picket: warning: the work is done, but closing failed:", closeErr)
	}
	return err
}

// mayReachNodes reports whether nodes might serve a command that could not open the store for itself.
func mayReachNodes(err error) bool {
	return errors.Is(err, embedded.ErrMayBeShared) || errors.Is(err, picket.ErrNotCellWriter) || codec.IsUnreadable(err) || bucket.IsFinal(err)
}

// connect goes through the nodes, if there are any, and otherwise opens the store.
func connect[DB any](ctx context.Context, a *app, write bool, viaNodes func(string, node.Config) (DB, error), open func(node.Config) (DB, error),
) (db DB, err error) {
	config := a.settings()
	config.ReadOnly = !write
	if a.endpoints != "" {
		if config.TLS, err = a.tls.load(); err != nil {
			return db, err
		}
		if err := a.login.complete(); err != nil {
			return db, err
		}
		config.User, config.Password = a.login.name, a.login.password
		db, err = viaNodes(a.endpoints, config)
		if errors.Is(err, kv.ErrDenied) && config.User == "" {
			err = fmt.Errorf("%w (see --user)", err)
		}
		return db, err
	}

	// A store that no node has used since its last embedded writer needs no search for nodes.
	if write {
		unshared := config
		unshared.Unshared = true
		unshared.LeaseWait = 0
		db, err = open(unshared)
		if !mayReachNodes(err) {
			return db, err
		}
	}

	// Whoever has the store has a node's certificate. If no node answers, the store itself may do.
	nodes, err := inspect.FindNodes(ctx, config)
	config.TLS = nodes.TLS
	config.FindNodes = func(ctx context.Context) ([]string, error) {
		nodes, err := inspect.FindNodes(ctx, a.settings())
		return nodes.Addresses, err
	}
	if len(nodes.Addresses) > 0 {
		if db, err = viaNodes(strings.Join(nodes.Addresses, ","), config); err == nil {
			return db, nil
		}
	} else if err != nil && !errors.Is(err, inspect.ErrNoCertificate) {
		return db, err
	}
	if config.ReadOnly {
		config = a.warning(config)
	}
	db, openErr := open(config)
	switch {
	case !errors.Is(openErr, picket.ErrNotCellWriter):
		return db, openErr
	case a.config.LeaseWait == defaultWait:
		openErr = fmt.Errorf("%w (--wait 1m waits longer)", openErr)
	}
	return db, errors.Join(openErr, err)
}
