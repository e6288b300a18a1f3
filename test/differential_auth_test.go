package test

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/authpb"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"golang.org/x/crypto/bcrypt"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/picketdb/picket/internal/base/keyspace"
)

// A loginDifferential also draws changes of the users and roles, and sends each request as one of the users, or as nobody.
type loginDifferential struct {
	*differential
	// tokens are by side and then by user, and may have ended. Each password is the name of its user.
	tokens map[*side]map[string]string
	// outcomes counts the answers by their errors.
	outcomes map[string]int
}

const anonymous, stranger = "", "stranger"

func (d *loginDifferential) user() string {
	return oneOf(&d.generator, "ann", "ann", "ann", "bob", "bob", "bob", "root", sometimes(&d.generator, 2, "cy"))
}

func (d *loginDifferential) role() string {
	return oneOf(&d.generator, "r1", "r1", "r1", "r2", "r2", "r2", sometimes(&d.generator, 2, "r3"), sometimes(&d.generator, 3, "root"))
}

// permission has one end for each key. Given two, etcd may keep a range twice where Picket replaces it.
func (d *loginDifferential) permission() *authpb.Permission {
	keys := oneOf(&d.generator, [2]string{"\x00", "b"}, [2]string{"a", ""}, [2]string{"b", "d"}, [2]string{"b/1", ""}, [2]string{"c", "e"},
		[2]string{"d", "\x00"}, [2]string{"d/", "d0"}, [2]string{"f", "e"}, [2]string{"", ""})
	kind := oneOf(&d.generator, authpb.Permission_READ, authpb.Permission_WRITE, authpb.Permission_READWRITE, authpb.Permission_READWRITE)
	return &authpb.Permission{Key: []byte(keys[0]), RangeEnd: []byte(keys[1]), PermType: kind}
}

// hashed spares both servers the time that a real hash takes.
func (d *loginDifferential) hashed(password string) string {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	require.NoError(d, err)
	return base64.StdEncoding.EncodeToString(hash)
}

func authCall(name string, request, response proto.Message) call {
	return call{method: "/etcdserverpb.Auth/" + name, request: request, response: response}
}

func (d *loginDifferential) change() call {
	user, role, p := d.user(), d.role(), d.permission()
	switch roll := d.random.IntN(100); {
	case roll < 12:
		options := &authpb.UserAddOptions{NoPassword: user == "cy"}
		return authCall("UserAdd", &pb.AuthUserAddRequest{Name: user, Password: user, Options: options}, new(pb.AuthUserAddResponse))
	case roll < 14:
		return authCall("UserDelete", &pb.AuthUserDeleteRequest{Name: user}, new(pb.AuthUserDeleteResponse))
	case roll < 17:
		return authCall("UserChangePassword", &pb.AuthUserChangePasswordRequest{Name: user, HashedPassword: d.hashed(user)}, new(pb.AuthUserChangePasswordResponse))
	case roll < 35 && (role != "root" || user == "root"):
		return authCall("UserGrantRole", &pb.AuthUserGrantRoleRequest{User: user, Role: role}, new(pb.AuthUserGrantRoleResponse))
	case roll < 40:
		return authCall("UserRevokeRole", &pb.AuthUserRevokeRoleRequest{Name: user, Role: role}, new(pb.AuthUserRevokeRoleResponse))
	case roll < 50:
		return authCall("RoleAdd", &pb.AuthRoleAddRequest{Name: role}, new(pb.AuthRoleAddResponse))
	case roll < 52:
		return authCall("RoleDelete", &pb.AuthRoleDeleteRequest{Role: role}, new(pb.AuthRoleDeleteResponse))
	case roll < 82:
		return authCall("RoleGrantPermission", &pb.AuthRoleGrantPermissionRequest{Name: role, Perm: p}, new(pb.AuthRoleGrantPermissionResponse))
	case roll < 92:
		request := &pb.AuthRoleRevokePermissionRequest{Role: role, Key: p.GetKey(), RangeEnd: p.GetRangeEnd()}
		return authCall("RoleRevokePermission", request, new(pb.AuthRoleRevokePermissionResponse))
	case roll < 93:
		return authCall("AuthDisable", new(pb.AuthDisableRequest), new(pb.AuthDisableResponse))
	}
	return authCall("AuthEnable", new(pb.AuthEnableRequest), new(pb.AuthEnableResponse))
}

func (d *loginDifferential) question() call {
	return oneOf(&d.generator,
		authCall("UserGet", &pb.AuthUserGetRequest{Name: cmp.Or(d.user(), stranger)}, new(pb.AuthUserGetResponse)),
		authCall("RoleGet", &pb.AuthRoleGetRequest{Role: d.role()}, new(pb.AuthRoleGetResponse)),
		authCall("UserList", new(pb.AuthUserListRequest), new(pb.AuthUserListResponse)),
		authCall("RoleList", new(pb.AuthRoleListRequest), new(pb.AuthRoleListResponse)),
		authCall("AuthStatus", new(pb.AuthStatusRequest), new(pb.AuthStatusResponse)))
}

// logIn replaces the user's tokens, if both servers give one.
func (d *loginDifferential) logIn(user, password string) {
	var failures []string
	for _, s := range []*side{d.etcd, d.picket} {
		response, err := pb.NewAuthClient(s.conn).Authenticate(d.Context(), &pb.AuthenticateRequest{Name: user, Password: password})
		failures = append(failures, status.Convert(err).String())
		if err == nil {
			d.tokens[s][user] = response.GetToken()
		} else if password == user && !d.chance(100) && s == d.etcd {
			return // Picket would make each such try wait for the last
		}
	}
	require.Equal(d, failures[0], failures[1], "the login of %q with %q", user, password)
}

func (d *loginDifferential) become(user string) {
	for _, s := range []*side{d.etcd, d.picket} {
		s.token = d.tokens[s][user]
	}
}

// turnRanges has no range end before it starts. Whether etcd permits one that does depends on the shape of its tree of permissions.
func turnRanges(request proto.Message) {
	_ = protorange.Range(request.ProtoReflect(), func(path protopath.Values) error { // the function never fails
		message, ok := path.Index(-1).Value.Interface().(protoreflect.Message)
		if !ok {
			return nil
		}
		if r, ok := message.Interface().(interface {
			GetKey() []byte
			GetRangeEnd() []byte
		}); ok && keyspace.Range(r.GetKey(), r.GetRangeEnd()).Empty() {
			message.Clear(message.Descriptor().Fields().ByName("range_end"))
		}
		return nil
	})
}

func (d *loginDifferential) compareAs(user string, c call) {
	if txn, ok := c.request.(*pb.TxnRequest); ok && !strings.Contains(txn.String(), "key:") {
		return // etcd serves a Txn that names no key to anyone
	}
	d.become(user)
	d.compare(c)
	d.outcomes[status.Convert(d.lastFailure).Message()]++
	switch {
	case c.method == pb.Auth_AuthDisable_FullMethodName && d.lastFailure == nil:
		// etcd forgets its tokens here. Picket's have only to last their time.
		for _, tokens := range d.tokens {
			maps.DeleteFunc(tokens, func(user, _ string) bool { return user != stranger })
		}
	case user != anonymous && user != stranger && (errors.Is(d.lastFailure, rpctypes.ErrGRPCInvalidAuthToken) || errors.Is(d.lastFailure, rpctypes.ErrGRPCUserEmpty)):
		d.logIn(user, user)
	}
}

// compareStreams opens a watch and renews a lease, each on a stream of its own.
func (d *loginDifferential) compareStreams(user string) {
	d.become(user)
	watch := &pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: &pb.WatchCreateRequest{Key: d.key(), RangeEnd: d.rangeEnd()}}}
	turnRanges(watch)
	renewal := &pb.LeaseKeepAliveRequest{ID: d.lease()}
	var told []string
	for _, s := range []*side{d.etcd, d.picket} {
		ctx, cancel := context.WithCancel(s.withToken(d.Context()))
		watches, err := pb.NewWatchClient(s.conn).Watch(ctx)
		require.NoError(d, err)
		require.NoError(d, watches.Send(watch))
		created, err := watches.Recv()
		require.NoError(d, err)
		renewals, err := pb.NewLeaseClient(s.conn).LeaseKeepAlive(ctx)
		require.NoError(d, err)
		require.NoError(d, renewals.Send(renewal))
		renewed, err := renewals.Recv()
		told = append(told, fmt.Sprint(created.GetCanceled(), created.GetCancelReason(), renewed.GetTTL(), status.Convert(err)))
		cancel()
	}
	require.Equal(d, told[0], told[1], "%q: %v, %v", user, watch, renewal)
}

// bareConn takes the addresses in turn. etcd's own client would repeat a request whose token is refused.
func bareConn(t *testing.T, addresses ...string) *grpc.ClientConn {
	var state resolver.State
	for _, address := range addresses {
		state.Addresses = append(state.Addresses, resolver.Address{Addr: address})
	}
	fixed := manual.NewBuilderWithScheme("fixed")
	fixed.InitialState(state)
	conn, err := grpc.NewClient("fixed:///", grpc.WithResolvers(fixed), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultServiceConfig(`{"loadBalancingPolicy": "round_robin"}`))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	return conn
}

func TestPicketAgreesWithEtcdOnUsersAndRoles(t *testing.T) {
	etcd, c := startEtcdCluster(t, 1, "--unsafe-no-fsync", "--bcrypt-cost", "4"), startCluster(t, t.TempDir(), 3, "--lease", "30s")
	d := &loginDifferential{
		differential: &differential{T: t, etcd: newSide(t, bareConn(t, strings.TrimPrefix(etcd[0].url, "http://"))), picket: newSide(t, bareConn(t, c.addresses()...))},
		outcomes:     map[string]int{},
	}
	d.tokens = map[*side]map[string]string{d.etcd: {stranger: "forged.1"}, d.picket: {stranger: "forged.1"}}
	d.random = rand.New(rand.NewPCG(*differentialSeed, 0))
	d.compare(call{method: pb.KV_Range_FullMethodName, request: &pb.RangeRequest{Key: []byte("a")}, response: new(pb.RangeResponse)})
	d.compareAs(anonymous, authCall("AuthEnable", new(pb.AuthEnableRequest), new(pb.AuthEnableResponse)))
	d.compareAs(anonymous, authCall("UserAdd", &pb.AuthUserAddRequest{Name: "root", Password: "root"}, new(pb.AuthUserAddResponse)))
	d.compareAs(anonymous, authCall("AuthEnable", new(pb.AuthEnableRequest), new(pb.AuthEnableResponse)))
	d.compareAs(anonymous, authCall("UserGrantRole", &pb.AuthUserGrantRoleRequest{User: "root", Role: "root"}, new(pb.AuthUserGrantRoleResponse)))
	for range *differentialRequests {
		user := oneOf(&d.generator, d.user(), d.user(), d.user(), d.user(), d.user(), oneOf(&d.generator, anonymous, stranger))
		switch roll := d.random.IntN(200); {
		case roll < 1 && d.chance(3):
			d.logIn(user, "wrong")
		case roll < 40:
			d.compareAs(oneOf(&d.generator, "root", "root", "root", user), d.change())
		case roll < 60:
			d.compareAs(user, d.question())
		case roll < 70:
			d.compareStreams(user)
		default:
			c := d.call()
			turnRanges(c.request)
			d.compareAs(user, c)
		}
	}
	t.Log(d.outcomes)
	for _, met := range []error{nil, rpctypes.ErrGRPCPermissionDenied, rpctypes.ErrGRPCInvalidAuthToken, rpctypes.ErrGRPCUserEmpty} {
		require.Greater(t, d.outcomes[status.Convert(met).Message()], *differentialRequests/100, "too few requests met %v", met)
	}
}
