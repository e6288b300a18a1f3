package picket

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"log/slog"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/node"
)

// An Option changes how [Open], [Join] or [Dial] opens a database. None is needed.
type Option func(*node.Config)

func configure(store string, options []Option) node.Config {
	config := node.NewConfig(store)
	for _, option := range options {
		option(&config)
	}
	return config
}

// ReadOnly opens a database without becoming its writer. It takes no lease and writes
// nothing to the store. Each transaction first reads the end of every cell's log.
// Beside a cluster with replicas it lags by the commits that only those have yet, and a transaction may
// wait a heartbeat to learn that an idle cell has none: use [Dial].
func ReadOnly() Option { return func(c *node.Config) { c.ReadOnly = true } }

// SplitAt sets the keys at which cells start. It counts only when the database is created.
func SplitAt(keys ...[]byte) Option {
	return func(c *node.Config) {
		for _, key := range keys {
			c.Borders = append(c.Borders, bytes.Clone(key))
		}
	}
}

// WithName sets the name by which others know this writer. The default is the host's name.
// Join adds something of its own to it, so instances may share one.
// It is up to 128 letters, digits, dots, dashes and underscores, and starts with a letter or a digit.
func WithName(name string) Option { return func(c *node.Config) { c.Name = name } }

// WithAddress sets where a process that calls [Join] listens for the others: HOST, or HOST:PORT. The host must be
// this machine's own, such as a pod's IP address, and one that the others can reach. With no port, a free one
// is taken. The default is 127.0.0.1, which serves for processes on one machine.
func WithAddress(address string) Option { return func(c *node.Config) { c.Address = address } }

// WithLease sets how long a writer that has vanished keeps the next one waiting. It is from a second
// to an hour, and 30 seconds by default. A shorter lease is renewed more often, at one request each time.
func WithLease(d time.Duration) Option { return func(c *node.Config) { c.Lease = d } }

// WithLeaseWait makes Open or Join wait up to d for a process that has the database to itself to go.
// Without it, Open does not wait, and Join waits for a little longer than a lease.
func WithLeaseWait(d time.Duration) Option { return func(c *node.Config) { c.LeaseWait = d } }

// WithRetention sets how long past revisions can be read, a second at least. The setting is stored
// with the database, and holds for later writers too. A new database has 24 hours.
func WithRetention(d time.Duration) Option { return func(c *node.Config) { c.Retention = &d } }

// WithCacheDir sets where local files go. None of them is needed to keep data, and
// processes may share the directory. The default is "picket" in [os.UserCacheDir].
func WithCacheDir(dir string) Option { return func(c *node.Config) { c.CacheDir = dir } }

// WithDiskCache bounds the tables in the cache directory, in bytes. The default is 2 GiB, and the least 16 MiB.
func WithDiskCache(size int64) Option { return func(c *node.Config) { c.DiskCache = size } }

// WithMemoryCache sets the memory, in bytes, that is shared by the write buffers, the tables' blocks and the keys most in use.
// It is taken only as it is needed, and each open cell takes 512 KiB on top. The default is 384 MiB, and the least 1 MiB.
func WithMemoryCache(size int64) Option { return func(c *node.Config) { c.MemoryCache = size } }

// WithPutBudget sets how many PUTs a second the logs of all cells make together, from 1 to 1,000,000. The default is 200.
// Past it, commits wait to share a PUT. It does not apply to a directory, and delays no commit while no other PUT is in flight.
func WithPutBudget(perSecond int) Option { return func(c *node.Config) { c.PutBudget = perSecond } }

// WithTLS makes [Dial] connect by TLS. A client certificate goes in the same settings.
func WithTLS(config *tls.Config) Option { return func(c *node.Config) { c.TLS = config } }

// WithUser makes [Dial] log in, whenever the database has logins enabled. Without it, the common name of the client's certificate
// is its user. Use [WithTLS] too, or the password crosses the network as it is. [Open] and [Join] have the store, and need no login.
func WithUser(name, password string) Option {
	return func(c *node.Config) { c.User, c.Password = name, password }
}

// WithLogger sets the logger, which must not be nil. By default nothing is logged.
func WithLogger(logger *slog.Logger) Option { return func(c *node.Config) { c.Logger = logger } }

// A TxOption changes one transaction.
type TxOption func(*transaction)

// SnapshotIsolation makes a transaction conflict only with another that writes a key
// that it writes. It is no longer serializable: two may each act on what the other changes.
func SnapshotIsolation() TxOption { return func(tx *transaction) { tx.writesOnly = true } }

// Causal takes the snapshot from one of a cluster's nodes without asking the others, so a node that is down
// does not slow it. It is still serializable, and holds all that this DB has written or seen. It gives up
// real-time order for twice the cluster's --max-offset, half a second by default: for that long it
// may miss another client's commit, and another client may miss a commit that it has seen.
func Causal() TxOption { return func(tx *transaction) { tx.causal = true } }

// AtRevision makes a read-only transaction that sees the database as it was at a revision.
func AtRevision(revision int64) TxOption {
	return func(tx *transaction) {
		tx.at = hlc.Timestamp(revision)
		tx.writer = nil
		if revision < 0 {
			tx.failure = fmt.Errorf("revision %d is %w: none is negative", revision, ErrTooOld)
		}
	}
}
