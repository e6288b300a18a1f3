package cluster_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/internal/transport/wire"
)

func increment(tx *picket.Tx, key string) error {
	value, err := tx.Get([]byte(key))
	if err != nil {
		return err
	}
	n, err := strconv.Atoi(string(value))
	return errors.Join(err, tx.Put([]byte(key), fmt.Append(nil, n+1)))
}

func (h harness) firstWriter() *sim.Machine {
	return h.Machines[slices.IndexFunc(h.Machines, func(m *sim.Machine) bool { return served(m) > 0 })]
}

func TestDialledUpdatesOfAHotKeyDoNotWaitForEachOthersPUTs(t *testing.T) {
	runOneCell(t, 1, cluster.Splitting{}, func(h harness) {
		require.NoError(h.t, rig.Put(h.t.Context(), h.dial(), rig.Data{"n": "0"}))
		h.firstWriter().Intercept(func(r fault.Request) {
			if rig.Is(bucket.KindPut, "/log/")(r) {
				time.Sleep(200 * time.Millisecond)
			}
		})
		var group errgroup.Group
		began := time.Now()
		for range 32 {
			db := h.dial()
			group.Go(func() error { return db.Update(h.t.Context(), func(tx *picket.Tx) error { return increment(tx, "n") }) })
		}
		require.NoError(h.t, group.Wait())
		require.Less(h.t, time.Since(began), 8*200*time.Millisecond, "one after another, each would wait for a PUT")
		require.Equal(h.t, rig.Data{"n": "32"}, h.World.Read())
	})
}

// showLostWrite has the writer sequence a write of "a" that never gets to the log, and returns what kills that writer.
func (h harness) showLostWrite() (kill func()) {
	require.NoError(h.t, rig.Put(h.t.Context(), h.dial(), rig.Data{"a": "durable"}))
	writer, dead := h.firstWriter(), make(chan struct{})
	writer.Intercept(func(r fault.Request) {
		if rig.Is(bucket.KindPut, "/log/")(r) {
			<-dead
		}
	})
	member := writer.Member()
	ctx, cancel := context.WithTimeout(h.t.Context(), 50*time.Millisecond)
	lost := rig.Go(func() error {
		defer cancel()
		_, err := member.Commit(ctx, kv.Request{Writes: []kv.Write{{Key: []byte("a"), Value: []byte("lost")}}})
		return err
	})
	time.Sleep(20 * time.Millisecond)
	return sync.OnceFunc(func() {
		writer.Halt()
		close(dead)
		require.Error(h.t, <-lost)
	})
}

func TestTrapADialledUpdateBuildsOnAWriteThatIsLost(t *testing.T) {
	for name, then := range map[string]func(tx *picket.Tx, seen []byte) error{
		"it writes":         func(tx *picket.Tx, seen []byte) error { return tx.Put([]byte("b"), seen) },
		"it writes nothing": func(*picket.Tx, []byte) error { return nil },
		"it reads again": func(tx *picket.Tx, seen []byte) error {
			again, err := tx.Get([]byte("a"))
			if err == nil && !bytes.Equal(again, seen) {
				return fmt.Errorf("one snapshot has shown %s and %s", seen, again)
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			runOneCell(t, 1, cluster.Splitting{}, func(h harness) {
				db, kill := h.dial(), h.showLostWrite()
				var seen []string
				require.NoError(h.t, db.Update(h.t.Context(), func(tx *picket.Tx) error {
					value, err := tx.Get([]byte("a"))
					seen = append(seen, string(value))
					kill()
					return errors.Join(err, then(tx, value))
				}))
				require.Equal(h.t, []string{"lost", "durable"}, seen)
				require.NotContains(h.t, fmt.Sprint(h.World.Read()), "lost")
			})
		})
	}
}

// clientsID returns an id under which a request can be sent any number of times.
func clientsID(member *cluster.Member) kernel.ID {
	return kernel.ID{Domain: member.Catalog.Domain(), Coordinator: wire.ClientPrefix + "client", Minted: int64(member.Clock().Now())}
}

func TestTrapAnAddIsSentAgainAfterALostReply(t *testing.T) {
	run(t, three, func(h harness) {
		r := kv.Request{ID: clientsID(h.Machines[0].Member())}
		r.Writes = []kv.Write{{Key: []byte("a"), Add: new(int64(1))}, {Key: []byte("p"), Add: new(int64(1))}}
		r.Appends = kv.Appends{{Prefix: []byte("g"), Values: [][]byte{nil}, Keys: kv.AppendedAbove([]byte("g"), 0)}}
		revisions := map[hlc.Timestamp]bool{}
		for _, m := range h.Machines {
			revision, err := m.Member().Attempt(h.t.Context(), r)
			require.NoError(h.t, err)
			revisions[revision] = true
			time.Sleep(time.Second)
			m.Halt()
		}
		h.World.T = h.t
		data := h.World.Read()
		require.Equal(h.t, []any{1, "1", "1", 3}, []any{len(revisions), data["a"], data["p"], len(data)})
	})
}

func TestTrapAnAddThatWasRefusedArrivesAgainOnceItCouldCommit(t *testing.T) {
	runOneCell(t, 1, cluster.Splitting{}, func(h harness) {
		db, member := h.dial(), h.Machines[0].Member()
		require.NoError(h.t, rig.Put(h.t.Context(), db, rig.Data{"a": "text"}))
		r := kv.Request{ID: clientsID(member), Writes: []kv.Write{{Key: []byte("a"), Add: new(int64(1))}}}
		_, err := member.Attempt(h.t.Context(), r)
		require.ErrorIs(h.t, err, kernel.ErrRolledBack)
		require.NoError(h.t, rig.Put(h.t.Context(), db, rig.Data{"a": "5"}))
		_, err = member.Attempt(h.t.Context(), r)
		require.ErrorIs(h.t, err, kernel.ErrRolledBack)
		require.Equal(h.t, rig.Data{"a": "5"}, h.World.Read())
	})
}
