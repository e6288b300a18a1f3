// Package node holds what every process has, whether it writes or only reads: its settings, and the open store.
package node

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/transport/peer"
)

// The defaults.
const (
	DefaultLease       = 30 * time.Second
	DefaultHeartbeat   = 5 * time.Second
	DefaultMaxOffset   = 250 * time.Millisecond
	DefaultRetention   = 24 * time.Hour
	DefaultDiskCache   = 2 << 30
	DefaultMemoryCache = 384 << 20
	DefaultPutBudget   = 200

	defaultCheckpointBytes = 32 << 20
	defaultReaderGrace     = 15 * time.Minute
)

const (
	minLease       = time.Second
	maxLease       = time.Hour
	minRetention   = time.Second
	minDiskCache   = 16 << 20
	minMemoryCache = 1 << 20
	maxPutBudget   = 1_000_000
)

// Config says how to open a store. Start from NewConfig.
type Config struct {
	Store string
	// Name is the host's name if it is empty, and CacheDir the user's cache directory.
	Name, CacheDir string
	// Borders count only when the database is created.
	Borders [][]byte
	// Retention replaces the database's own, unless it is nil.
	Retention *time.Duration
	Lease     time.Duration
	// LeaseWait is how long to wait for another holder to go.
	LeaseWait              time.Duration
	DiskCache, MemoryCache int64
	CheckpointBytes        int
	ReaderGrace            time.Duration
	ReadOnly               bool
	Logger                 *slog.Logger
	// PutBudget is how many PUTs a second the logs of all its cells make together, unless the store is a directory.
	PutBudget int
	// OnCreate, if set, is called when opening has made the database.
	OnCreate func()
	// Existing refuses an empty store, as ReadOnly does.
	Existing bool
	// Unshared has a writer refuse a store that nodes may be using, before it writes anything there.
	Unshared bool
	// Departure is the attempt at a move for which the process fences the cells.
	Departure string

	// Address is where a joined process listens, and Heartbeat is its cluster.Config's.
	Address   string
	Heartbeat time.Duration
	// These are for a client of a cluster.
	TLS            *tls.Config
	User, Password string
	FindNodes      func(context.Context) ([]string, error)
	// Local, if it is set, is a node in this process. The client calls it directly, and needs none of the above.
	Local kv.Backend

	// Faults enter through the bucket, the clock, the disk and the network.
	OpenDriver func(ctx context.Context, l bucket.Location, create bool) (bucket.Driver, error) // in place of drivers.Open
	WrapBucket func(bucket.Location, bucket.Bucket) bucket.Bucket
	Clock      hlc.Source
	Disk       vfs.FS        // for tables, in place of a folder in CacheDir
	Machine    lease.Machine // counts only with Disk
	Network    peer.Network
}

// NewConfig returns the defaults.
func NewConfig(store string) Config {
	return Config{
		Store: store, Lease: DefaultLease, Heartbeat: DefaultHeartbeat, DiskCache: DefaultDiskCache, MemoryCache: DefaultMemoryCache, PutBudget: DefaultPutBudget,
		CheckpointBytes: defaultCheckpointBytes, ReaderGrace: defaultReaderGrace, Logger: slog.New(slog.DiscardHandler), Clock: hlc.System(),
	}
}

// A name is part of an object's key.
var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)

// complete fills in what comes from the machine, and refuses what cannot work.
func (c *Config) complete() error {
	if c.Name == "" {
		c.Name, _ = os.Hostname() // a failure leaves it empty
		if !namePattern.MatchString(c.Name) {
			c.Name = "picket" // a name need not be unique
		}
	}
	if c.CacheDir == "" {
		c.CacheDir = filepath.Join(os.TempDir(), fmt.Sprintf("picket-%d", os.Getuid()))
		if dir, err := os.UserCacheDir(); err == nil {
			c.CacheDir = filepath.Join(dir, "picket")
		}
	}
	c.Borders = slices.CompactFunc(slices.SortedFunc(slices.Values(c.Borders), bytes.Compare), bytes.Equal)
	if err := c.validate(); err != nil {
		return fmt.Errorf("%w: %w", kv.ErrConfig, err)
	}
	return nil
}

func (c *Config) validate() error {
	switch {
	case !namePattern.MatchString(c.Name):
		return fmt.Errorf("the name %q must be at most 128 letters, digits, dots, dashes and underscores, and start with a letter or a digit", c.Name)
	case c.Lease < minLease || c.Lease > maxLease:
		return fmt.Errorf("the lease is %s, and must be from %s to %s", c.Lease, minLease, maxLease)
	case c.LeaseWait < 0:
		return fmt.Errorf("the wait for a lease is %s, and must not be negative", c.LeaseWait)
	case c.Retention != nil && *c.Retention < minRetention:
		return fmt.Errorf("the retention is %s, and must be at least %s", *c.Retention, minRetention)
	case c.DiskCache < minDiskCache:
		return fmt.Errorf("the disk cache is %d bytes, and must be at least %d MiB", c.DiskCache, minDiskCache>>20)
	case c.MemoryCache < minMemoryCache:
		return fmt.Errorf("the memory cache is %d bytes, and must be at least %d MiB", c.MemoryCache, minMemoryCache>>20)
	case c.PutBudget < 1 || c.PutBudget > maxPutBudget:
		return fmt.Errorf("the PUT budget is %d a second, and must be from 1 to %d", c.PutBudget, maxPutBudget)
	case c.Logger == nil:
		return errors.New("the logger is nil")
	case len(c.Borders) >= catalog.MaxCells:
		return fmt.Errorf("%d borders make more than the limit of %d cells", len(c.Borders), catalog.MaxCells)
	case slices.ContainsFunc(c.Borders, func(key []byte) bool { return len(key) == 0 || len(key) > kv.MaxKeySize }):
		return errBorder
	}
	return nil
}

// CheckBorder refuses a stored key at which no cell can start.
func CheckBorder(border []byte) error {
	if !keyspace.IsUser(border) || len(keyspace.User(border)) > kv.MaxKeySize {
		return errBorder
	}
	return nil
}

var errBorder = fmt.Errorf("a border between cells must be a key of 1 byte to %d KiB", kv.MaxKeySize>>10)
