package etcdimport

import (
	"context"
	"errors"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/picketdb/picket/internal/tools/etcdfile"
)

// parallelLeases are asked for their times to live at once.
const parallelLeases = 32

// A Source is a running etcd. It serves one import.
type Source struct {
	conn    *connection
	scratch etcdfile.Scratch
	cluster uint64
	// seen is the highest revision that etcd has reported as its latest.
	seen int64
}

// Connect logs in, unless user is empty, and shows that etcd answers.
func Connect(ctx context.Context, conn grpc.ClientConnInterface, user, password string, scratch etcdfile.Scratch) (*Source, error) {
	s := &Source{conn: &connection{conn: conn, user: user, password: password}, scratch: scratch}
	if user != "" {
		if err := s.conn.logIn(ctx); err != nil {
			return nil, err
		}
	}
	_, err := s.revision(ctx)
	return s, err
}

// read fails if the endpoint has come to serve other data, whose revisions would be taken for those of the copy.
func (s *Source) read(ctx context.Context, request *pb.RangeRequest) (*pb.RangeResponse, error) {
	response, err := pb.NewKVClient(s.conn).Range(ctx, request)
	if err != nil {
		return nil, err
	}
	header := response.GetHeader()
	switch {
	case s.seen > 0 && header.GetClusterId() != s.cluster:
		return nil, errors.New("another etcd cluster now answers at the endpoint")
	case header.GetRevision() < s.seen:
		return nil, fmt.Errorf("etcd has gone back from revision %d to %d, as if restored from a backup", s.seen, header.GetRevision())
	}
	s.cluster, s.seen = header.GetClusterId(), header.GetRevision()
	return response, nil
}

// revision is at or above that of every write that etcd had acknowledged before the call.
func (s *Source) revision(ctx context.Context) (int64, error) {
	response, err := s.read(ctx, &pb.RangeRequest{Key: lowestKey})
	return response.GetHeader().GetRevision(), err
}

// behind returns how many revisions etcd has had since that of a copy. The copy is whole by then, so a failure is only a warning.
func (s *Source) behind(ctx context.Context, copied int64) int64 {
	s.conn.patience = 0
	now, err := s.revision(ctx)
	if err != nil {
		s.conn.warn(fmt.Sprintf("etcd did not say whether it has been written to since revision %d: %v", copied, err))
	}
	return max(0, now-copied)
}

// A leaseSet is ids.
type leaseSet map[int64]bool

func (s *Source) leases(ctx context.Context) (leaseSet, error) {
	response, err := pb.NewLeaseClient(s.conn).LeaseLeases(ctx, new(pb.LeaseLeasesRequest))
	ids := leaseSet{}
	for _, lease := range response.GetLeases() {
		ids[lease.GetID()] = true
	}
	return ids, err
}

// ttl returns what a lease was granted for, or 0 if it has ended.
func (s *Source) ttl(ctx context.Context, id int64) (int64, error) {
	lease, err := pb.NewLeaseClient(s.conn).LeaseTimeToLive(ctx, &pb.LeaseTimeToLiveRequest{ID: id})
	return lease.GetGrantedTTL(), err
}

// ttls returns the time to live of each lease that etcd has, by its id.
func (s *Source) ttls(ctx context.Context) (map[int64]int64, error) {
	ids, err := s.leases(ctx)
	if err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLeases)
	answers := map[int64]*int64{}
	for id := range ids {
		ttl := new(int64)
		answers[id] = ttl
		group.Go(func() (err error) {
			*ttl, err = s.ttl(ctx, id)
			return err
		})
	}
	err = group.Wait()
	ttls := map[int64]int64{}
	for id, ttl := range answers {
		ttls[id] = *ttl
	}
	return ttls, err
}
