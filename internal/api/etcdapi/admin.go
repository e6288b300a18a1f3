package etcdapi

import (
	"context"
	"path"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cluster"
)

// Version is that of the etcd whose protocol this is. Clients choose features by it.
const Version = "3.7.0"

// unsupported names the alternative to a method that has no counterpart, and returns nil for any other.
func unsupported(method string) error {
	var instead string
	switch path.Base(method) {
	case "MemberAdd", "MemberRemove", "MemberUpdate", "MemberPromote":
		instead = "there is no member list: start or stop picket serve with the same --store"
	case "Hash", "HashKV":
		instead = "nodes hold no copies to compare: verify the store with picket check"
	case "MoveLeader":
		instead = "each cell has its own writer, and SIGTERM hands a node's cells over"
	case "Downgrade":
		instead = "the protocol's version is not that of the stored format: see Picket's own release notes"
	default:
		return nil
	}
	return status.Errorf(codes.Unimplemented, "picket: %s is not supported; %s", path.Base(method), instead)
}

// MemberList implements Cluster.
func (a *API) MemberList(context.Context, *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	members, err := a.member.Membership()
	response, scheme := &pb.MemberListResponse{Header: a.header(0)}, "http://"
	if a.config.TLS {
		scheme = "https://"
	}
	for _, n := range members {
		response.Members = append(response.Members, &pb.Member{
			ID: memberID(n.Name), Name: n.Name, PeerURLs: []string{"https://" + n.Address}, ClientURLs: []string{scheme + n.Address},
		})
	}
	return response, err
}

// Status implements Maintenance. The leader is the first cell's candidate, and the size that of this node's cells.
func (a *API) Status(ctx context.Context, _ *pb.StatusRequest) (*pb.StatusResponse, error) {
	header, err := a.latestHeader(ctx)
	if err != nil {
		return nil, err
	}
	members, err := a.member.Membership()
	response := &pb.StatusResponse{
		Header: header, Version: Version, StorageVersion: Version, Leader: memberID(members.Candidate(a.member.Cells()[0].ID).Name),
		RaftTerm: raftTerm, RaftIndex: uint64(header.GetRevision()), RaftAppliedIndex: uint64(header.GetRevision()),
		DowngradeInfo: new(pb.DowngradeInfo),
		// etcdctl divides by the size.
		DbSize: 1,
	}
	for _, s := range a.member.LocalCells() {
		if writer, err := s.Serving(); err == nil {
			response.DbSize += writer.Size()
		}
	}
	response.DbSizeInUse = response.GetDbSize()
	return response, err
}

// Alarm implements Maintenance. There is never one.
func (a *API) Alarm(ctx context.Context, _ *pb.AlarmRequest) (*pb.AlarmResponse, error) {
	header, err := a.latestHeader(ctx)
	return &pb.AlarmResponse{Header: header}, err
}

// Defragment implements Maintenance. Space comes back by itself.
func (a *API) Defragment(context.Context, *pb.DefragmentRequest) (*pb.DefragmentResponse, error) {
	return &pb.DefragmentResponse{Header: a.header(0)}, nil
}

// health is gRPC's own service. It says whether the node is ready.
type health struct {
	grpc_health_v1.UnimplementedHealthServer
	member *cluster.Member
}

func (h health) Check(context.Context, *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	if h.member.Ready() != nil {
		return &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_NOT_SERVING}, nil //nolint:nilerr // that is the answer
	}
	return &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_SERVING}, nil
}

func (h health) Watch(r *grpc_health_v1.HealthCheckRequest, stream grpc_health_v1.Health_WatchServer) error {
	for last := grpc_health_v1.HealthCheckResponse_UNKNOWN; ; {
		response, err := h.Check(stream.Context(), r)
		if err == nil && response.GetStatus() != last {
			last, err = response.GetStatus(), stream.Send(response)
		}
		if err == nil {
			err = wait.Sleep(stream.Context(), time.Second)
		}
		if err != nil {
			return err
		}
	}
}
