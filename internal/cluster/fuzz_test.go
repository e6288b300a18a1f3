package cluster_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// FuzzClientRequests requires a node to answer anything, and to go on with a store that replays.
func FuzzClientRequests(f *testing.F) {
	work := &pb.Work{
		Id:    &pb.ID{Coordinator: []byte("~c"), Minted: 1 << 50},
		Reads: []*pb.Span{{Start: []byte("b"), Point: true}}, Writes: []*pb.Write{{Key: []byte("a")}, {Key: []byte("z"), Delete: true}},
	}
	for _, request := range []*pb.Request{
		{}, {Body: &pb.Request_Commit{Commit: work}}, {Body: &pb.Request_Claim{Claim: &pb.Claim{Work: work, Nanoseconds: 1 << 60}}},
		{Body: &pb.Request_Outcome{Outcome: work.GetId()}}, {Body: &pb.Request_Watch{Watch: &pb.History{After: -5}}},
		{Body: &pb.Request_Scan{Scan: &pb.Scan{Span: &pb.Span{Start: []byte("z"), End: []byte("a")}}}},
		{Body: &pb.Request_Get{}}, {Body: &pb.Request_Snapshot{Snapshot: &pb.Snapshot{At: -7}}},
	} {
		body, err := proto.Marshal(request)
		require.NoError(f, err)
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		synctest.Test(t, func(t *testing.T) {
			h := harness{sim.NewCluster(t.Context(), 1, []string{"m"}), t}
			defer h.Close()
			require.NoError(t, h.StartAll("n1"))
			m := h.Machines[0].Member()
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			reply := wire.Handler(func(ctx context.Context, request *pb.Request) *pb.Reply {
				for _, id := range []*pb.ID{request.GetCommit().GetId(), request.GetOutcome()} {
					if id != nil {
						id.Domain, id.Minted = m.Catalog.Domain(), min(id.GetMinted(), int64(m.Clock().Now()))
					}
				}
				return m.ServeClient(ctx, request)
			})(ctx, body)
			require.NoError(t, proto.Unmarshal(reply, new(pb.Reply)))
			require.NoError(t, rig.Put(t.Context(), h.dial(), rig.Data{"a": "", "z": ""}))
			h.World.T = t
			h.World.Check()
		})
	})
}
