package cluster

import (
	"cmp"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/cluster/journal"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/wal"
)

// The default of Config.MaxLag, and its bounds.
const (
	DefaultMaxLag           = wal.Format1Lag
	leastMaxLag, mostMaxLag = time.Second, time.Hour
)

// Config is what a member needs beside its store.
type Config struct {
	// Address is where other members reach this one.
	Address string
	// Bolt is where clients reach its Bolt door, if it has one.
	Bolt      string
	Heartbeat time.Duration
	// MaxOffset is how far a clock may be from most others. All members must agree on it.
	MaxOffset time.Duration
	Quorum    replica.Quorum
	// MaxLag is how far the bucket may fall behind the replicas before writes wait. With 0, it is DefaultMaxLag.
	MaxLag    time.Duration
	Splitting Splitting
	// Secret signs the tokens of logins. LocalUntilLogins keeps other machines out while those are not enabled.
	Secret           []byte
	LocalUntilLogins bool
	// Journal, if it is set, is the one that the member keeps.
	Journal *journal.Journal
	// Replica is where the replica file is. With no FS, it is on the machine's disk, in the cache directory.
	Replica replica.Folder
}

// Validate refuses settings that cannot keep the promises.
func (c Config) Validate(store node.Config) error {
	var err error
	switch {
	case c.Heartbeat < time.Second:
		err = fmt.Errorf("the heartbeat is %s, and must be at least 1s", c.Heartbeat)
	case c.MaxOffset < time.Millisecond:
		err = fmt.Errorf("the max offset is %s, and must be at least 1ms", c.MaxOffset)
	case store.Lease < 8*c.MaxOffset:
		// Another node's timestamp must fit under the ceiling until the renewal.
		err = fmt.Errorf("the lease is %s, and must be at least 8 times the max offset of %s", store.Lease, c.MaxOffset)
	case store.Retention != nil && *store.Retention < 4*c.MaxOffset:
		err = fmt.Errorf("the retention is %s, and must be at least 4 times the max offset of %s", *store.Retention, c.MaxOffset)
	case c.maxLag() < leastMaxLag || c.maxLag() > mostMaxLag:
		err = fmt.Errorf("the max lag is %s, and must be from %s to %s", c.MaxLag, leastMaxLag, mostMaxLag)
	default:
		err = cmp.Or(c.Quorum.Validate(), c.Splitting.validate())
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", kv.ErrConfig, err)
}

func (c Config) maxLag() time.Duration { return cmp.Or(c.MaxLag, DefaultMaxLag) }

// reserve is how much longer than its usual time the node lease lasts. To serve past the stored lease under
// grants alone would not do, since those are forgotten when all nodes restart: see TestTrapAllNodesRestartWhileTheBucketIsAway.
func (c Config) reserve() time.Duration {
	if c.Quorum.Replicas > 1 {
		return c.maxLag()
	}
	return 0
}
