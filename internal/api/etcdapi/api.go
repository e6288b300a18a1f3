// Package etcdapi serves etcd's v3 protocol from a member of a cluster.
package etcdapi

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	lru "github.com/hashicorp/golang-lru/v2"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/budget"
	"github.com/picketdb/picket/internal/transport/wire"
)

const (
	// maxCalls is how many requests are worked on at once, and maxWaiting how many streams and waits for a lock are open.
	maxCalls, maxWaiting = 4096, 16_384
	// warmWorkers take calls while any is free, which saves growing a new stack for each.
	warmWorkers = 512
	// RequestBytes is a node's budget for its clients' large requests. It has room for the largest message.
	RequestBytes = 128 << 20
	// DefaultProgressInterval is etcd's.
	DefaultProgressInterval = 10 * time.Minute
)

// Config is what the API needs beside its member.
type Config struct {
	// ProgressInterval is how often an idle watch that asks for it is told how far it has come.
	ProgressInterval time.Duration
	// TLS says which scheme the members' URLs have.
	TLS bool
	// Requests is the node's budget for its clients. The API makes one of its own if it is nil.
	Requests *budget.Budget
}

// An API is all of etcd's services.
type API struct {
	pb.UnimplementedKVServer
	pb.UnimplementedWatchServer
	pb.UnimplementedLeaseServer
	pb.UnimplementedClusterServer
	pb.UnimplementedMaintenanceServer
	pb.UnimplementedAuthServer
	v3lockpb.UnimplementedLockServer
	v3electionpb.UnimplementedElectionServer

	config                    Config
	member                    *cluster.Member
	hub                       *hub
	previous                  *previous
	memo                      memo
	counts                    *lru.Cache[countKey, countMark]
	calls, waiting, snapshots *semaphore.Weighted
	// replies is the bytes of large responses to unary calls, and sending those of large messages of streams.
	replies, sending *semaphore.Weighted
	leadership       *leadership
	// shown is about the highest revision that has been in a header.
	shown atomic.Int64
}

// New makes no request.
func New(member *cluster.Member, config Config) *API {
	a := &API{config: config, member: member, calls: semaphore.NewWeighted(maxCalls), waiting: semaphore.NewWeighted(maxWaiting)}
	if config.Requests == nil {
		a.config.Requests = budget.New(RequestBytes)
	}
	a.snapshots = semaphore.NewWeighted(maxSnapshots)
	a.replies = semaphore.NewWeighted(replyBytes)
	a.sending = semaphore.NewWeighted(sendingBytes)
	a.leadership = newLeadership(member)
	a.hub = newHub(member)
	a.previous = newPrevious(member)
	a.counts, _ = lru.New[countKey, countMark](rememberedCounts) // the only error is for a size below one
	return a
}

// ServerOptions are for the gRPC server that the API is registered with.
func (a *API) ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (reply any, err error) {
			err = a.serve(ctx, info.FullMethod, request, func(ctx context.Context) (err error) {
				reply, err = handle(ctx, request)
				return err
			})
			return reply, err
		}),
		grpc.ChainStreamInterceptor(func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			return a.serve(stream.Context(), info.FullMethod, nil, func(ctx context.Context) error {
				// Only returning from here frees a Send to a client that does not read.
				result := make(chan error, 1)
				go func() { result <- handle(server, a.bind(ctx, stream, info.FullMethod)) }()
				select {
				case err := <-result:
					return err
				case <-ctx.Done():
					return context.Cause(ctx)
				}
			})
		}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.NumStreamWorkers(warmWorkers),
		grpc.ForceServerCodecV2(serverCodec),
	}
}

// Register adds the services to a server that was made with ServerOptions.
func (a *API) Register(server *grpc.Server) {
	s := meteredRegistrar{server, a}
	pb.RegisterKVServer(s, a)
	pb.RegisterWatchServer(s, a)
	pb.RegisterLeaseServer(s, a)
	pb.RegisterClusterServer(s, a)
	pb.RegisterMaintenanceServer(s, a)
	pb.RegisterAuthServer(s, a)
	v3lockpb.RegisterLockServer(s, a)
	v3electionpb.RegisterElectionServer(s, a)
	grpc_health_v1.RegisterHealthServer(server, health{member: a.member})
}

// isEtcd is false for the methods of the other services on the same server.
func isEtcd(method string) bool {
	return !strings.HasPrefix(method, "/picket.") && !strings.HasPrefix(method, "/grpc.health.")
}

// serve admits a call of one of etcd's services, and gives its error the form that etcd's clients know.
// The request is nil for a stream, whose requests are admitted as they come.
func (a *API) serve(ctx context.Context, method string, request any, handle func(context.Context) error) error {
	if !isEtcd(method) {
		return handle(ctx)
	}
	if err := unsupported(method); err != nil {
		return err
	}
	places, long := a.calls, request == nil || method == v3lockpb.Lock_Lock_FullMethodName || method == v3electionpb.Election_Campaign_FullMethodName
	if long {
		places = a.waiting
	}
	if !places.TryAcquire(1) {
		return rpctypes.ErrGRPCRequestTooManyRequests
	}
	defer places.Release(1)

	a.member.AwaitStart(ctx)
	needsLeader := method == pb.Watch_Watch_FullMethodName && requiresLeader(ctx)
	if needsLeader {
		if err := a.leadership.check(ctx); err != nil {
			return err
		}
	}
	admitted, done, err := a.member.BeginClient(ctx)
	if err != nil {
		if !needsLeader && requiresLeader(ctx) && !stopping(err) {
			return rpctypes.ErrGRPCNoLeader
		}
		return toStatus(err)
	}
	defer done()
	if long {
		var stop context.CancelFunc
		if needsLeader {
			admitted, stop = a.leadership.whileLed(admitted)
		} else {
			admitted, stop = a.whileReady(admitted)
		}
		defer stop()
	}
	switch err = a.ifAllowed(admitted, request, long, handle); {
	case err != nil && ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	case err != nil && errors.Is(context.Cause(admitted), rpctypes.ErrGRPCNoLeader):
		return rpctypes.ErrGRPCNoLeader
	case err != nil && admitted.Err() != nil && !errors.Is(err, kernel.ErrUnknown):
		// On etcd's own "no leader" a client would give its watches up, where on this it moves them.
		return toStatus(cmp.Or(a.member.Ready(), wire.ErrUnready))
	}
	return toStatus(err)
}

func (a *API) ifAllowed(ctx context.Context, request any, long bool, handle func(context.Context) error) error {
	p := &pass{api: a, caller: callerOf(ctx)}
	ctx = withPass(ctx, p)
	if err := p.admit(ctx, request); err != nil {
		return err
	}
	if long {
		return a.whileAllowed(ctx, handle)
	}
	return handle(ctx)
}

// whileReady ends a long call on a node that is cut off, so that its client goes to another.
func (a *API) whileReady(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for wait.Sleep(ctx, time.Second) == nil && a.member.Ready() == nil { //nolint:revive // the condition is the work
		}
	}()
	return ctx, cancel
}

func toStatus(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	if refusal := toAccountError(err); refusal != nil {
		return refusal
	}
	switch {
	case errors.Is(err, kernel.ErrUnknown):
		return rpctypes.ErrGRPCTimeout
	case errors.Is(err, kv.ErrTooOld):
		return rpctypes.ErrGRPCCompacted
	case errors.Is(err, kv.ErrFuture):
		return rpctypes.ErrGRPCFutureRev
	case errors.Is(err, kv.ErrTooLarge):
		return rpctypes.ErrGRPCRequestTooLarge
	case codec.IsUnreadable(err):
		return status.Error(codes.DataLoss, "picket: "+err.Error())
	}
	return status.Error(codes.Unavailable, "picket: "+err.Error())
}

// raftTerm never changes, since Patroni turns away from a node whose term has fallen.
const raftTerm = 1

func (a *API) header(revision hlc.Timestamp) *pb.ResponseHeader {
	if shown := a.shown.Load(); int64(revision) > shown {
		a.shown.CompareAndSwap(shown, int64(revision))
	}
	return &pb.ResponseHeader{
		ClusterId: xxhash.Sum64String(a.member.Catalog.Database), MemberId: memberID(a.member.Name),
		Revision: int64(revision), RaftTerm: raftTerm,
	}
}

func memberID(name string) uint64 { return xxhash.Sum64String(name) }

// latestHeader is for a response that depends on no key.
func (a *API) latestHeader(ctx context.Context) (*pb.ResponseHeader, error) {
	latest, err := a.member.Latest(ctx)
	return a.header(latest), err
}
