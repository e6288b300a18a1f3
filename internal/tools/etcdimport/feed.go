package etcdimport

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/base/wait"
)

const (
	// A feed reads ahead by so much, since etcd's compaction ends only a watch that has fallen behind.
	feedBytes, feedChanges = 64 << 20, 100_000
	// eventOverhead is about what an event takes in memory beside its bytes.
	eventOverhead = 256
	// feedStall is how long a revision that etcd has reported may take to come by the watch.
	feedStall = 30 * time.Second
)

// errLost reports that some of etcd's changes cannot be had, so that only reading all keys can bring the copy up to date.
var errLost = errors.New("lost track of etcd's changes")

// A change is one revision of etcd's.
type change struct {
	revision int64
	events   []*mvccpb.Event
	size     int64
}

// A feed is a watch on all keys, which goes on through broken connections.
type feed struct {
	conn *connection
	// changes is closed once err is set.
	changes chan change
	err     error
	room    *semaphore.Weighted
	// last is the last revision that has been received.
	last int64
	stop context.CancelFunc
}

// openFeed returns once etcd is watching. So the feed has every revision above that of any later read.
func openFeed(ctx context.Context, conn *connection) (*feed, error) {
	ctx, stop := context.WithCancel(ctx)
	f := &feed{conn: conn, changes: make(chan change, feedChanges), room: semaphore.NewWeighted(feedBytes), stop: stop}
	w, err := f.watch(ctx)
	if err != nil {
		stop()
		return nil, err
	}
	go func() {
		defer close(f.changes)
		f.err = f.run(ctx, w)
	}()
	return f, nil
}

func (f *feed) close() {
	f.stop()
	for range f.changes { // it is closed when the feed has ended
	}
}

// take is for a caller who knows that etcd has a further change.
func (f *feed) take(ctx context.Context) (change, error) {
	select {
	case c, open := <-f.changes:
		if !open {
			return c, f.err
		}
		f.room.Release(min(c.size, feedBytes))
		return c, nil
	case <-time.After(feedStall):
		return change{}, fmt.Errorf("%w, whose watch has brought none for %s", errLost, feedStall)
	case <-ctx.Done():
		return change{}, context.Cause(ctx)
	}
}

func (f *feed) run(ctx context.Context, w watch) error {
	for {
		err := f.receive(ctx, w)
		w.end()
		if !mayPass(err) && !needsLogin(err) {
			return err
		}
		if err := wait.Sleep(ctx, firstPause); err != nil {
			return err
		}
		if w, err = f.watch(ctx); err != nil {
			return err
		}
	}
}

type watch struct {
	stream pb.Watch_WatchClient
	end    context.CancelFunc
}

func (f *feed) watch(ctx context.Context) (w watch, _ error) {
	err := f.conn.retry(ctx, func() (err error) {
		// etcd 3.4 refuses a watch in the same words whether the token has ended or the user may not read. A read tells the two apart.
		if _, err := pb.NewKVClient(f.conn).Range(ctx, &pb.RangeRequest{Key: lowestKey}); err != nil {
			return err
		}
		// A member that is cut off then ends the watch, and does not just fall silent.
		watching, end := context.WithCancel(metadata.AppendToOutgoingContext(ctx, rpctypes.MetadataRequireLeaderKey, rpctypes.MetadataHasLeader))
		w.end = end
		if w.stream, err = f.create(watching); err != nil {
			end()
		}
		return err
	})
	return w, err
}

func (f *feed) create(ctx context.Context) (pb.Watch_WatchClient, error) {
	stream, err := pb.NewWatchClient(f.conn).Watch(ctx)
	if err != nil {
		return nil, err
	}
	// It resumes at the last revision and not after it: if the next is the compacted one, older etcds leave out its deletes and say nothing.
	request := &pb.WatchCreateRequest{Key: lowestKey, RangeEnd: lowestKey, StartRevision: f.last}
	if err := stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: request}}); err != nil {
		return nil, err
	}
	created, err := next(stream)
	if f.last == 0 {
		f.last = created.GetHeader().GetRevision()
	}
	return stream, err
}

// next turns the end of a watch into an error.
func next(stream pb.Watch_WatchClient) (*pb.WatchResponse, error) {
	response, err := stream.Recv()
	switch {
	case err != nil:
		return nil, err
	case response.GetCompactRevision() != 0:
		return nil, fmt.Errorf("%w, which it has compacted up to revision %d", errLost, response.GetCompactRevision())
	case response.GetCanceled() && response.GetCreated():
		return nil, status.Errorf(codes.FailedPrecondition, "etcd refuses a watch on all keys: %s", response.GetCancelReason())
	case response.GetCanceled():
		return nil, status.Errorf(codes.Unavailable, "etcd has ended the watch: %s", response.GetCancelReason())
	}
	return response, nil
}

// receive returns only by failing. A response has whole revisions, since the watch asks for no fragments.
func (f *feed) receive(ctx context.Context, w watch) error {
	for {
		response, err := next(w.stream)
		if err != nil {
			return err
		}
		for _, c := range toChanges(response.GetEvents()) {
			if c.revision <= f.last {
				continue
			}
			if err := f.room.Acquire(ctx, min(c.size, feedBytes)); err != nil {
				return err
			}
			select {
			case f.changes <- c:
				f.last = c.revision
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
}

func toChanges(events []*mvccpb.Event) (changes []change) {
	for _, event := range events {
		pair := event.GetKv()
		if len(changes) == 0 || changes[len(changes)-1].revision != pair.GetModRevision() {
			changes = append(changes, change{revision: pair.GetModRevision()})
		}
		c := &changes[len(changes)-1]
		c.events = append(c.events, event)
		c.size += int64(len(pair.GetKey()) + len(pair.GetValue()) + eventOverhead)
	}
	return changes
}
