package sim

import (
	"context"
	"io"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/grpc"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/api/etcdapi"
	"github.com/picketdb/picket/internal/base/wait"
)

// A WatchStream is the server's end of a call of etcd's Watch.
type WatchStream struct {
	grpc.ServerStream
	Ctx       context.Context
	Requests  chan *pb.WatchRequest
	Responses chan *pb.WatchResponse
}

// Context implements grpc.ServerStream.
func (s WatchStream) Context() context.Context { return s.Ctx }

// Recv implements the stream.
func (s WatchStream) Recv() (*pb.WatchRequest, error) {
	select {
	case request := <-s.Requests:
		return request, nil
	case <-s.Ctx.Done():
		return nil, io.EOF
	}
}

// Send implements the stream.
func (s WatchStream) Send(response *pb.WatchResponse) error {
	select {
	case s.Responses <- response:
		return nil
	case <-s.Ctx.Done():
		return s.Ctx.Err()
	}
}

// watchViaEtcd moves to another node every few seconds, and resumes as etcd's clients do: after the last header.
func (s *simulation) watchViaEtcd(ctx context.Context, group *sync.WaitGroup) *watch {
	w, d := new(watch), newDice(s.seed, 3)
	group.Go(func() {
		for after := int64(0); wait.Sleep(ctx, 100*time.Millisecond) == nil; {
			visit, leave := context.WithTimeout(ctx, d.between(time.Second, 8*time.Second))
			stream := WatchStream{Requests: make(chan *pb.WatchRequest, 2), Responses: make(chan *pb.WatchResponse)}
			stream.Requests <- &pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{
				CreateRequest: &pb.WatchCreateRequest{RangeEnd: []byte{0}, StartRevision: after + 1},
			}}
			stream.Requests <- &pb.WatchRequest{RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: new(pb.WatchProgressRequest)}}
			m := s.Machines[d.below(len(s.Machines))]
			group.Go(func() {
				defer leave()
				_ = m.Etcd(visit, func(ctx context.Context, api *etcdapi.API) error { // it ends only by failing
					stream := stream
					stream.Ctx = ctx
					return api.Watch(stream)
				})
			})
			for visit.Err() == nil {
				select {
				case response := <-stream.Responses:
					if !response.GetCreated() {
						w.add(response.GetEvents())
						after = response.GetHeader().GetRevision()
					}
				case <-visit.Done():
				}
			}
		}
	})
	return w
}

// add takes a revision that is spread over two responses for two commits, which the check then refuses.
func (w *watch) add(events []*mvccpb.Event) {
	for i, event := range events {
		kv := event.GetKv()
		if i == 0 || kv.GetModRevision() != events[i-1].GetKv().GetModRevision() {
			w.commits = append(w.commits, picket.Commit{Revision: kv.GetModRevision()})
		}
		change := picket.Change{Key: kv.GetKey(), Deleted: event.GetType() == mvccpb.Event_DELETE}
		if !change.Deleted {
			change.Value = append([]byte{}, kv.GetValue()...)
		}
		last := &w.commits[len(w.commits)-1]
		last.Changes = append(last.Changes, change)
	}
}
