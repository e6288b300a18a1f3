package cell

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
)

// A scan waits only for the stages in its own span, but the vacancy that it enlarges may reach beyond that.
// A stage out there can be applied while the scan runs, at a revision below that of the deletes which the scan has seen.
func TestTrapAStageIsAppliedInAVacancyThatAScanIsEnlarging(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var duringRead atomic.Pointer[func()]
		c := openAlone(t, bucket.NewClient(new(bucket.Memory)), errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileReadAt {
				if fn := duringRead.Swap(nil); fn != nil {
					(*fn)()
				}
			}
			return nil
		})))
		defer func() { require.NoError(t, c.Close(t.Context())) }()
		request := func(writes ...kv.Write) kv.Request {
			now := c.clock.Now()
			return kv.Request{ID: kernel.ID{Coordinator: "node", Minted: int64(now)}, Age: now, Snapshot: now, Writes: writes}
		}
		putAndDelete := func(keys ...string) {
			for _, deleted := range []bool{false, true} {
				var writes []kv.Write
				for _, key := range keys {
					writes = append(writes, kv.Write{Key: []byte(key), Delete: deleted})
				}
				_, err := c.Commit(t.Context(), request(writes...), kernel.Proposal{})
				require.NoError(t, err)
			}
		}
		scan := func(start, end string) (keys []string) {
			q := kv.Query{Span: span.Span{Start: []byte(start), End: []byte(end)}, Limit: 100}
			page, err := c.Scan(t.Context(), q, c.clock.Now())
			require.NoError(t, err)
			for _, item := range page.Items {
				keys = append(keys, string(item.Key))
			}
			return keys
		}

		var old []string
		for i := range 20 {
			old = append(old, fmt.Sprintf("m%02d", i))
		}
		putAndDelete(old...)
		require.Empty(t, scan("a", "z"))

		staged := request(kv.Write{Key: []byte("c"), Value: []byte("committed")})
		_, err := c.Stage(t.Context(), staged)
		require.NoError(t, err)
		decision := kernel.Decision{Outcome: kernel.Committed, Revision: int64(c.clock.Now())} // its home's
		putAndDelete("n")
		require.NoError(t, c.Checkpoint(t.Context()))
		synctest.Wait()

		applied := make(chan error, 1)
		apply := func() { applied <- c.Apply(t.Context(), staged.ID, decision) }
		duringRead.Store(&apply)
		require.Empty(t, scan("m", "z"))
		require.Len(t, applied, 1, "the scan has read no table")
		require.NoError(t, <-applied)

		item, err := c.Get(t.Context(), []byte("c"), c.clock.Now())
		require.NoError(t, err)
		require.Equal(t, "committed", string(item.Value))
		require.Equal(t, []string{"c"}, scan("a", "z"))
	})
}
