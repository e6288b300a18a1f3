package cluster_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/placement"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
)

// namesForASplit gives cell 1 to the first node, cell 4 to the second, and cells 2 and 3 to the third.
func namesForASplit() []string {
	for i := 0; ; i++ {
		names := []string{fmt.Sprint("x", i), fmt.Sprint("y", i), fmt.Sprint("z", i)}
		var view placement.Membership
		for _, name := range names {
			view = append(view, placement.Node{Name: name})
		}
		on := func(cell uint64) string { return view.Candidate(cell).Name }
		if on(1) == names[0] && on(4) == names[1] && on(2) == names[2] && on(3) == names[2] {
			return names
		}
	}
}

// A client's commit reaches two coordinators, and its home splits between the two. The first knows of one participant, and the second of two.
func TestTrapAStaleCoordinatorMarksACommitDelivered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := harness{sim.NewCluster(t.Context(), 1, []string{"m"}), t}
		defer h.Close()
		for _, name := range namesForASplit() {
			m := h.Add(name)
			m.Tune = func(s *sim.Settings) { s.Node.Retention = new(10 * time.Minute) }
			require.NoError(t, m.Start())
		}
		time.Sleep(10 * time.Second)
		stale, sibling, other, db := h.Machines[0], h.Machines[1], h.Machines[2], h.dial()

		slowStage, endSlowStage := context.WithCancel(t.Context())
		defer endSlowStage()
		outage, endOutage := context.WithCancel(t.Context())
		defer endOutage()
		other.Intercept(func(r fault.Request) {
			if rig.Is(bucket.KindPut, "cell/2/log/")(r) {
				<-slowStage.Done()
			}
		})
		// Slot 0 opens cell 4, slot 1 is the stage, and slot 2 would apply it.
		sibling.Intercept(func(r fault.Request) {
			if rig.Is(bucket.KindPut, "cell/4/log/")(r) && !strings.HasSuffix(r.Key, "0000") && !strings.HasSuffix(r.Key, "0001") {
				<-outage.Done()
			}
		})

		want := rig.Data{"a": "the home's part", "k": "v", "z": "v"}
		now := stale.Member().Clock().Now()
		request := kv.Request{ID: kernel.ID{Domain: stale.Member().Catalog.Domain(), Coordinator: "client", Minted: int64(now)}, Age: now, Snapshot: now}
		for _, key := range []string{"a", "k", "z"} {
			request.Writes = append(request.Writes, kv.Write{Key: []byte(key), Value: []byte(want[key])})
		}
		attempt := func(m *sim.Machine) error {
			_, err := m.Member().Attempt(t.Context(), request)
			return err
		}
		first := rig.Go(func() error { return attempt(stale) })
		time.Sleep(50 * time.Millisecond)
		require.NoError(t, stale.Member().Split(t.Context(), []byte("g"))) // cell 1 becomes 3, with "a", and 4, with "k"
		time.Sleep(300 * time.Millisecond)
		h.Cut(other.Name, stale.Name, true) // the first coordinator does not hear that its stage is done
		endSlowStage()
		require.NoError(t, attempt(other)) // the client has sent it again, to another node
		h.Cut(other.Name, stale.Name, false)
		require.NoError(t, <-first)
		time.Sleep(time.Second)

		// Cell 4 is out of service for longer than a delivered commit is remembered.
		for _, m := range []*sim.Machine{stale, other} {
			m.Intercept(func(r fault.Request) {
				if strings.HasPrefix(r.Key, "cell/4/") {
					<-outage.Done()
				}
			})
		}
		sibling.Crash(true)
		time.Sleep(15 * time.Minute)
		endOutage()
		time.Sleep(time.Minute)
		got, err := rig.Read(t.Context(), db)
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}
