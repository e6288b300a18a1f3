package server

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/cluster/gate"
	"github.com/picketdb/picket/internal/expiry"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/stream"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// A level is who may use a route while logins are enabled. Each lets in those above it too.
type level int

const (
	anyone level = iota
	// anyUser has logged in, and may have no role at all.
	anyUser
	// owner may read and write the keys under "app/", and nothing else.
	owner
	// auditor may read every key.
	auditor
	root
	// unsupported is refused to all alike, and peersOnly to all but nodes.
	unsupported
	peersOnly
)

var userAt = map[level]string{anyUser: "guest", owner: "owner", auditor: "auditor", root: "root"}

// The lease that has the key "app/leased", and one that root may revoke.
const heldLease, spareLease = 1, 2

// A row is a method's level, and a request for it in JSON. "YXBwL2s=" is "app/k", and "YXBwL2w=" is "app/l".
type row struct {
	level
	request string
}

const (
	oneKey = `{"key": "YXBwL2s="}`
	queue  = `{"name": "YXBwL2w=", "lease": 1}`
	leader = `{"leader": {"name": "YXBwL2w=", "key": "YXBwL2wvMQ==", "lease": 1}}`
)

// rpcs has a row for each method of the clients' gRPC server. Each is also tried at its route in the JSON gateway.
var rpcs = map[string]row{
	"etcdserverpb.KV/Range":                  {owner, oneKey},
	"etcdserverpb.KV/RangeStream":            {owner, oneKey},
	"etcdserverpb.KV/Put":                    {owner, oneKey},
	"etcdserverpb.KV/DeleteRange":            {owner, oneKey},
	"etcdserverpb.KV/Txn":                    {owner, `{"failure": [{"request_txn": {"success": [{"request_put": ` + oneKey + `}]}}]}`},
	"etcdserverpb.KV/Compact":                {root, `{}`},
	"etcdserverpb.Watch/Watch":               {owner, `{"create_request": ` + oneKey + `}`},
	"etcdserverpb.Lease/LeaseGrant":          {anyUser, `{"TTL": 600}`},
	"etcdserverpb.Lease/LeaseRevoke":         {owner, `{"ID": 2}`},
	"etcdserverpb.Lease/LeaseKeepAlive":      {owner, `{"ID": 1}`},
	"etcdserverpb.Lease/LeaseTimeToLive":     {owner, `{"ID": 1, "keys": true}`},
	"etcdserverpb.Lease/LeaseLeases":         {owner, `{}`},
	"v3lockpb.Lock/Lock":                     {owner, queue},
	"v3lockpb.Lock/Unlock":                   {owner, oneKey},
	"v3electionpb.Election/Campaign":         {owner, queue},
	"v3electionpb.Election/Proclaim":         {owner, leader},
	"v3electionpb.Election/Resign":           {owner, leader},
	"v3electionpb.Election/Leader":           {owner, `{"name": "YXBw"}`},
	"v3electionpb.Election/Observe":          {owner, `{"name": "YXBw"}`},
	"etcdserverpb.Cluster/MemberList":        {anyone, `{}`},
	"etcdserverpb.Cluster/MemberAdd":         {unsupported, `{}`},
	"etcdserverpb.Cluster/MemberRemove":      {unsupported, `{}`},
	"etcdserverpb.Cluster/MemberUpdate":      {unsupported, `{}`},
	"etcdserverpb.Cluster/MemberPromote":     {unsupported, `{}`},
	"etcdserverpb.Maintenance/Status":        {anyUser, `{}`},
	"etcdserverpb.Maintenance/Alarm":         {root, `{"action": "DEACTIVATE"}`},
	"etcdserverpb.Maintenance/Defragment":    {root, `{}`},
	"etcdserverpb.Maintenance/Snapshot":      {root, `{}`},
	"etcdserverpb.Maintenance/Hash":          {unsupported, `{}`},
	"etcdserverpb.Maintenance/HashKV":        {unsupported, `{}`},
	"etcdserverpb.Maintenance/MoveLeader":    {unsupported, `{}`},
	"etcdserverpb.Maintenance/Downgrade":     {unsupported, `{}`},
	"etcdserverpb.Auth/Authenticate":         {anyone, `{"name": "guest", "password": "guest"}`},
	"etcdserverpb.Auth/AuthStatus":           {anyone, `{}`},
	"etcdserverpb.Auth/AuthEnable":           {root, `{}`},
	"etcdserverpb.Auth/AuthDisable":          {root, `{}`},
	"etcdserverpb.Auth/UserAdd":              {root, `{"name": "other", "options": {"no_password": true}}`},
	"etcdserverpb.Auth/UserGet":              {root, `{"name": "root"}`},
	"etcdserverpb.Auth/UserList":             {root, `{}`},
	"etcdserverpb.Auth/UserDelete":           {root, `{"name": "other"}`},
	"etcdserverpb.Auth/UserChangePassword":   {root, `{"name": "other"}`},
	"etcdserverpb.Auth/UserGrantRole":        {root, `{"user": "other", "role": "root"}`},
	"etcdserverpb.Auth/UserRevokeRole":       {root, `{"name": "other", "role": "root"}`},
	"etcdserverpb.Auth/RoleAdd":              {root, `{"name": "other"}`},
	"etcdserverpb.Auth/RoleGet":              {root, `{"role": "root"}`},
	"etcdserverpb.Auth/RoleList":             {root, `{}`},
	"etcdserverpb.Auth/RoleDelete":           {root, `{"role": "other"}`},
	"etcdserverpb.Auth/RoleGrantPermission":  {root, `{"name": "other", "perm": ` + oneKey + `}`},
	"etcdserverpb.Auth/RoleRevokePermission": {root, `{"role": "other", "key": "YXBwL2s="}`},
	"grpc.health.v1.Health/Check":            {anyone, `{}`},
	"grpc.health.v1.Health/List":             {unsupported, `{}`},
	"grpc.health.v1.Health/Watch":            {anyone, `{}`},
}

const (
	ownSpan = `{"start": "YXBwL2s=", "point": true}`
	ownWork = `{"writes": [` + oneKey + `]}`
)

// ownRequests has a row for each kind of request in Picket's own protocol.
var ownRequests = map[string]row{
	"login":        {anyone, `{"user": "Z3Vlc3Q=", "password": "Z3Vlc3Q="}`},
	"routes":       {anyUser, `{}`},
	"snapshot":     {anyUser, `{"at": -1}`},
	"reveal":       {anyUser, `1`},
	"outcome":      {anyUser, `{}`},
	"get":          {owner, oneKey},
	"check_source": {owner, `{"source": ` + oneKey + `}`},
	"scan":         {owner, `{"span": ` + ownSpan + `}`},
	"history":      {owner, `{"span": ` + ownSpan + `}`},
	"watch":        {owner, `{"span": ` + ownSpan + `}`},
	"commit":       {owner, ownWork},
	"claim":        {owner, `{"work": ` + ownWork + `}`},
	"split":        {root, `"bQ=="`},
	"peer":         {peersOnly, `{"report": {}}`},
	"replicate":    {peersOnly, `{}`},
	"witness":      {peersOnly, `{}`},
}

// pages has a row for each pattern that is given to an HTTP mux. Those of the gateway are tried with the RPCs.
var pages = map[string]level{
	"GET /livez": anyone, "GET /readyz": anyone, "GET /health": anyone, "GET /metrics": anyone, "GET /version": anyone,
	"/": auditor, "GET /{$}": auditor, "GET /page.css": auditor, "GET /page.js": auditor,
}

// A guarded node has logins enabled, and a user for each level.
type guarded struct {
	*Server
	t      *testing.T
	conn   *grpc.ClientConn
	tokens map[string]string // by user
}

func startGuarded(t *testing.T, clients *tls.Config) guarded {
	g := guarded{Server: start(t, "mem://", clients), t: t, tokens: map[string]string{}}
	require.NoError(t, g.AwaitReady(t.Context()))
	g.change(func(set *accounts.Set) (err error) {
		for _, name := range userAt {
			err = errors.Join(err, sim.AddUser(set, name, name))
		}
		return errors.Join(err, set.Enable(),
			set.Grant("owner", accounts.Permission{Key: []byte("app/"), End: []byte("app0"), Read: true, Write: true}),
			set.Grant("auditor", accounts.Permission{Key: []byte{0}, End: []byte{0}, Read: true}))
	})
	var err error
	for _, name := range userAt {
		g.tokens[name], err = g.Gate.Login(t.Context(), gate.Caller{}, name, name)
		require.NoError(t, err)
	}
	security := insecure.NewCredentials()
	if clients != nil {
		security = credentials.NewTLS(clients)
	}
	g.conn, err = grpc.NewClient(g.Listening, grpc.WithTransportCredentials(security), grpc.WithNoProxy())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, g.conn.Close()) })
	return g
}

func (g guarded) change(edit func(*accounts.Set) error) {
	require.NoError(g.t, g.Gate.Change(g.t.Context(), gate.Caller{CommonName: accounts.Root}, edit))
}

// reset undoes what a request that was let in has done.
func (g guarded) reset() {
	g.change((*accounts.Set).Enable)
	_, err := kv.Update(g.t.Context(), g.Member, func(tx *kv.Tx) error {
		tx.NewRevision = true
		return errors.Join(
			expiry.Put(tx, expiry.Lease{ID: heldLease, TTL: 600}), expiry.WriteAttached(tx, kv.Write{Key: []byte("app/leased"), Lease: heldLease}),
			expiry.Put(tx, expiry.Lease{ID: spareLease, TTL: 600}), expiry.WriteAttached(tx, kv.Write{Key: []byte("app/k"), Lease: spareLease}))
	})
	require.NoError(g.t, err)
}

// A door sends one request with a token, and returns all that it is told.
type door func(token string) string

var (
	noLogin  = regexp.MustCompile(`user name is empty|the database needs a login`)
	badToken = regexp.MustCompile(`invalid auth token|the login has ended`)
	denied   = regexp.MustCompile(`permission denied`)
	refused  = regexp.MustCompile(noLogin.String() + "|" + badToken.String() + "|" + denied.String() + "|authentication failed|not supported|not implemented|Not Found")
)

// try sends a request with no login, with a wrong one, with each role that is too narrow, and with one that is enough.
func (g guarded) try(t *testing.T, needed level, send door) {
	g.reset()
	switch needed {
	case anyone:
		require.NotRegexp(t, refused, send(""))
		return
	case unsupported, peersOnly:
		for _, token := range []string{"", g.tokens["root"]} {
			require.Regexp(t, `not supported|not implemented|only a node`, send(token))
		}
		return
	default:
	}
	require.Regexp(t, noLogin, send(""))
	require.Regexp(t, badToken, send(g.tokens["root"]+"x"))
	for narrow := anyUser; narrow < needed; narrow++ {
		require.Regexp(t, denied, send(g.tokens[userAt[narrow]]), userAt[narrow])
	}
	require.NotRegexp(t, refused, send(g.tokens[userAt[needed]]))
}

func describeMethod(t *testing.T, name string) protoreflect.MethodDescriptor {
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.Replace(name, "/", ".", 1)))
	require.NoError(t, err)
	return found.(protoreflect.MethodDescriptor)
}

// viaGRPC reads only the first response. On the wire, a unary call is a stream like any other.
func (g guarded) viaGRPC(t *testing.T, name, body string) door {
	method := describeMethod(t, name)
	return func(token string) string {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		if token != "" {
			ctx = metadata.AppendToOutgoingContext(ctx, "token", token)
		}
		request, response := dynamicpb.NewMessage(method.Input()), dynamicpb.NewMessage(method.Output())
		require.NoError(t, protojson.Unmarshal([]byte(body), request))
		call, err := g.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/"+name)
		require.NoError(t, err)
		_ = call.SendMsg(request) // it is the receiving side that is told of a failure
		err = call.RecvMsg(response)
		return fmt.Sprint(response, err)
	}
}

// routesOf returns a method's paths in the JSON gateway.
func routesOf(method protoreflect.MethodDescriptor) (paths []string) {
	rule := proto.GetExtension(method.Options(), annotations.E_Http).(*annotations.HttpRule)
	for _, binding := range append(rule.GetAdditionalBindings(), rule) {
		if path := binding.GetPost(); path != "" {
			paths = append(paths, path, strings.Replace(path, "/v3/", "/v3beta/", 1))
		}
	}
	return paths
}

func (g guarded) viaHTTP(t *testing.T, method, path, body string) door {
	return func(token string) string {
		request, err := http.NewRequestWithContext(t.Context(), method, "http://"+g.Listening+path, strings.NewReader(body))
		require.NoError(t, err)
		request.Close = true
		if token != "" {
			request.Header.Set("Authorization", token)
		}
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer func() { require.NoError(t, response.Body.Close()) }()
		line, err := bufio.NewReader(response.Body).ReadString('\n')
		require.NotEmpty(t, line, err)
		return line
	}
}

func (g guarded) viaWebSocket(t *testing.T, path, body string) door {
	return func(token string) string {
		var options websocket.DialOptions
		if token != "" {
			options.Subprotocols = []string{"Bearer", token}
		}
		conn, _, err := websocket.Dial(t.Context(), "ws://"+g.Listening+path, &options) //nolint:bodyclose // it is the connection
		require.NoError(t, err)
		defer conn.CloseNow() //nolint:errcheck // the node may have closed it
		conn.SetReadLimit(-1)
		require.NoError(t, conn.Write(t.Context(), websocket.MessageText, []byte(body)))
		_, message, err := conn.Read(t.Context())
		require.NoError(t, err)
		return string(message)
	}
}

func TestEveryRPCNeedsItsLevelOfLogin(t *testing.T) {
	g := startGuarded(t, nil)
	var served []string
	for service, info := range g.clients.GetServiceInfo() {
		for _, method := range info.Methods {
			served = append(served, service+"/"+method.Name)
		}
	}
	own := stream.Service + "/" + stream.Method // see TestEveryRequestOfPicketsOwnNeedsItsLevelOfLogin
	require.ElementsMatch(t, append(slices.Collect(maps.Keys(rpcs)), own), served, "each RPC has a row")

	routes := 0
	for _, name := range slices.Sorted(maps.Keys(rpcs)) {
		t.Run(name, func(t *testing.T) {
			r := rpcs[name]
			g.try(t, r.level, g.viaGRPC(t, name, r.request))
			for _, path := range routesOf(describeMethod(t, name)) {
				g.try(t, r.level, g.viaHTTP(t, http.MethodPost, path, r.request))
				g.try(t, r.level, g.viaWebSocket(t, path, r.request))
				routes++
			}
		})
	}
	require.Greater(t, routes, len(rpcs))
}

func TestEveryRequestOfPicketsOwnNeedsItsLevelOfLogin(t *testing.T) {
	g := startGuarded(t, nil)
	network := peer.NewClient(stream.Open, nil)
	defer func() { require.NoError(t, network.Close()) }()
	kinds := new(pb.Request).ProtoReflect().Descriptor().Oneofs().ByName("body").Fields()
	require.Len(t, ownRequests, kinds.Len())
	for i := range kinds.Len() {
		name := string(kinds.Get(i).Name())
		t.Run(name, func(t *testing.T) {
			require.Contains(t, ownRequests, name, "each kind has a row")
			g.try(t, ownRequests[name].level, func(token string) string {
				request := new(pb.Request)
				require.NoError(t, protojson.Unmarshal(fmt.Appendf(nil, `{"token": %q, %q: %s}`, token, name, ownRequests[name].request), request))
				reply, err := wire.Call(t.Context(), network, g.Listening, peer.Work, request)
				require.NoError(t, err)
				return reply.GetError().GetMessage()
			})
		})
	}
}

// A mux does not list its patterns, so this finds them in the source.
func TestEveryPageNeedsItsLevelOfLogin(t *testing.T) {
	files, err := filepath.Glob("../api/*/*.go")
	require.NoError(t, err)
	own, err := filepath.Glob("*.go")
	require.NoError(t, err)
	var patterns []string
	for _, file := range slices.DeleteFunc(append(files, own...), func(file string) bool { return strings.HasSuffix(file, "_test.go") }) {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, match := range regexp.MustCompile(`\.Handle(?:Func)?\(([^,]+),`).FindAllSubmatch(source, -1) {
			patterns = append(patterns, strings.Trim(string(match[1]), `"`))
		}
	}
	require.ElementsMatch(t, append(slices.Collect(maps.Keys(pages)), "/v3/", "/v3beta/"), patterns, "each pattern has a row")

	g := startGuarded(t, nil)
	for pattern, needed := range pages {
		path := strings.TrimSuffix(strings.TrimPrefix(pattern, "GET "), "{$}")
		t.Run(pattern, func(t *testing.T) { g.try(t, needed, g.viaHTTP(t, http.MethodGet, path, "")) })
	}
}
