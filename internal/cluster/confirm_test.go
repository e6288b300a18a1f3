package cluster_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// confirming returns how many cells a member names when a peer asks it to confirm its present time.
func (h harness) confirming(m *cluster.Member) int {
	now := int64(m.Clock().Physical())
	request := &pb.Peer{Clock: now, Body: &pb.Peer_Confirm{Confirm: now}}
	return len(m.ServePeer(h.t.Context(), &pb.Request{Body: &pb.Request_Peer{Peer: request}}).GetHeld())
}

// The cell's successor may start before the loop that holds the cell has noticed that it has stopped.
func TestANodeConfirmsForNoCellThatHasStopped(t *testing.T) {
	run(t, []string{"n1"}, func(h harness) {
		m := h.Machines[0].Member()
		require.Equal(t, len(keys), h.confirming(m))
		writer, err := m.LocalCells()[1].Serving()
		require.NoError(t, err)
		var named int
		h.Machines[0].Intercept(func(r fault.Request) {
			if r.Kind == bucket.KindPut && strings.HasSuffix(r.Key, "cell/2/manifest") && writer.Stopped() && named == 0 {
				named = h.confirming(m)
			}
		})
		require.NoError(t, m.Split(h.t.Context(), []byte{keys[1], 'm'}))
		require.Equal(t, len(keys)-1, named)
	})
}

func TestANodeConfirmsForNoCellPastItsLease(t *testing.T) {
	run(t, []string{"n1"}, func(h harness) {
		m := h.Machines[0].Member()
		require.Equal(t, len(keys), h.confirming(m))
		h.Machines[0].Clock.SetRate(1, time.Hour)
		require.Zero(t, h.confirming(m))
	})
}
