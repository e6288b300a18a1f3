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
	"github.com/picketdb/picket/internal/base/span"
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
	w, d := newWatch(span.Span{}), s.dice.fork()
	group.Go(func() {
		_ = wait.Sleep(ctx, s.Unwatched) // if ctx ends, so does the loop
		for wait.Sleep(ctx, 100*time.Millisecond) == nil {
			visit, leave := context.WithTimeout(ctx, d.between(time.Second, 8*time.Second))
			stream := WatchStream{Requests: make(chan *pb.WatchRequest, 2), Responses: make(chan *pb.WatchResponse)}
			stream.Requests <- &pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{
				CreateRequest: &pb.WatchCreateRequest{RangeEnd: []byte{0}, StartRevision: w.position.Load() + 1},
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
					s.take(w, response)
					if response.GetCanceled() {
						leave()
					}
				case <-visit.Done():
				}
			}
		}
	})
	return w
}

// take takes a revision that is divided over two responses for two commits, which the check then refuses.
func (s *simulation) take(w *watch, response *pb.WatchResponse) {
	if response.GetCompactRevision() != 0 {
		s.skipTo(w, max(response.GetCompactRevision(), response.GetHeader().GetRevision()))
	}
	if response.GetCreated() || response.GetCanceled() {
		return
	}
	var commits []picket.Commit
	for _, event := range response.GetEvents() {
		pair := event.GetKv()
		if len(commits) == 0 || pair.GetModRevision() != commits[len(commits)-1].Revision {
			commits = append(commits, picket.Commit{Revision: pair.GetModRevision()})
		}
		change := picket.Change{Key: pair.GetKey(), Deleted: event.GetType() == mvccpb.Event_DELETE}
		if !change.Deleted {
			change.Value = append([]byte{}, pair.GetValue()...)
		}
		last := &commits[len(commits)-1]
		last.Changes = append(last.Changes, change)
	}
	for _, commit := range commits {
		w.add(commit)
	}
	w.position.Store(response.GetHeader().GetRevision())
}
