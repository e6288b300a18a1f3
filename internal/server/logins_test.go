package server

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	epb "go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"
	"go.uber.org/zap"
	"google.golang.org/grpc/metadata"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/cluster/gate"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/internal/tools/clone"
	"github.com/picketdb/picket/internal/transport/peer"
)

func (g guarded) as(user string) context.Context {
	return metadata.AppendToOutgoingContext(g.t.Context(), "token", g.tokens[user])
}

func (g guarded) put(key string) {
	_, err := pb.NewKVClient(g.conn).Put(g.as("root"), &pb.PutRequest{Key: []byte(key)})
	require.NoError(g.t, err)
}

func (g guarded) revokeOwner() {
	g.change(func(set *accounts.Set) error { return set.RevokeRole("owner", "owner") })
}

// etcdAs is etcd's own client. With no name, it does not log in.
func (g guarded) etcdAs(user string) *clientv3.Client {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{g.Listening}, Username: user, Password: user, Logger: zap.NewNop()})
	require.NoError(g.t, err)
	g.t.Cleanup(func() { _ = client.Close() }) // it reports its own cancellation
	return client
}

func post(t *testing.T, config *tls.Config, url, body string, header http.Header) string {
	transport := &http.Transport{TLSClientConfig: config.Clone()}
	defer transport.CloseIdleConnections()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	require.NoError(t, err)
	maps.Copy(request.Header, header)
	response, err := (&http.Client{Transport: transport}).Do(request)
	require.NoError(t, err)
	defer func() { require.NoError(t, response.Body.Close()) }()
	answer, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(answer)
}

func TestACertificatesCommonNameIsAUserAtEveryDoor(t *testing.T) {
	certificate := selfSignedAs(t, "owner")
	g := startGuarded(t, certificate)
	// The gateway's word on its clients is not for others to give.
	ctx := metadata.AppendToOutgoingContext(t.Context(), "picket-common-name-bin", "root")
	forged := http.Header{"Grpc-Metadata-Picket-Common-Name-Bin": {base64.StdEncoding.EncodeToString([]byte("root"))}}
	db, err := picket.Dial(ctx, g.Listening, picket.WithTLS(certificate))
	require.NoError(t, err)
	defer func() { require.NoError(t, db.Close()) }()

	for key, allowed := range map[string]bool{"app/k": true, "other": false} {
		_, err := pb.NewKVClient(g.conn).Put(ctx, &pb.PutRequest{Key: []byte(key)})
		require.Equal(t, !allowed, errors.Is(err, rpctypes.ErrGRPCPermissionDenied), err)
		body := fmt.Sprintf(`{"key": %q}`, base64.StdEncoding.EncodeToString([]byte(key)))
		answer := post(t, certificate, "https://"+g.Listening+"/v3/kv/put", body, forged)
		require.Equal(t, !allowed, strings.Contains(answer, "permission denied"), answer)
		err = rig.Put(ctx, db, rig.Data{key: ""})
		require.Equal(t, !allowed, errors.Is(err, picket.ErrDenied), err)
	}
	code, _ := get(t, "https://"+g.Listening+"/", certificate)
	require.Equal(t, http.StatusUnauthorized, code)

	// A password comes before the certificate.
	code, _ = get(t, "https://auditor:auditor@"+g.Listening+"/", certificate)
	require.Equal(t, http.StatusOK, code)
	code, _ = get(t, "https://auditor:guess@"+g.Listening+"/", certificate)
	require.Equal(t, http.StatusUnauthorized, code)
	guest, err := picket.Dial(ctx, g.Listening, picket.WithTLS(certificate), picket.WithUser("guest", "guest"))
	require.NoError(t, err)
	require.ErrorIs(t, rig.Put(ctx, guest, rig.Data{"app/k": ""}), picket.ErrDenied)
	require.NoError(t, guest.Close())
}

func TestARevocationEndsTheCallsThatAreWaiting(t *testing.T) {
	g := startGuarded(t, nil)
	g.reset()
	ctx := g.as("owner")
	_, err := v3lockpb.NewLockClient(g.conn).Lock(g.as("root"), &v3lockpb.LockRequest{Name: []byte("app/l"), Lease: spareLease})
	require.NoError(t, err)
	observing, err := epb.NewElectionClient(g.conn).Observe(ctx, &epb.LeaderRequest{Name: []byte("app/l")})
	require.NoError(t, err)
	_, err = observing.Recv()
	require.NoError(t, err)
	queue := g.etcdAs("root").Watch(t.Context(), "app/l/1", clientv3.WithCreatedNotify())
	<-queue
	locked := make(chan error, 1)
	go func() {
		_, err := v3lockpb.NewLockClient(g.conn).Lock(ctx, &v3lockpb.LockRequest{Name: []byte("app/l"), Lease: heldLease})
		locked <- err
	}()
	require.True(t, (<-queue).Events[0].IsCreate())

	g.revokeOwner()
	require.ErrorIs(t, <-locked, rpctypes.ErrGRPCPermissionDenied)
	require.Equal(t, clientv3.EventTypeDelete, (<-queue).Events[0].Type, "it has given up its place")
	_, err = observing.Recv()
	require.ErrorIs(t, err, rpctypes.ErrGRPCPermissionDenied)
}

func TestARevocationEndsOnlyTheWatchesThatItConcerns(t *testing.T) {
	g := startGuarded(t, nil)
	g.change(func(set *accounts.Set) error {
		return errors.Join(set.Grant("guest", accounts.Permission{Key: []byte("kept"), Read: true}), set.GrantRole("owner", "guest"))
	})
	client := g.etcdAs("owner")
	lost, kept := client.Watch(t.Context(), "app/k", clientv3.WithCreatedNotify()), client.Watch(t.Context(), "kept", clientv3.WithCreatedNotify())
	require.True(t, (<-lost).Created && (<-kept).Created)

	g.revokeOwner()
	g.put("app/k")
	g.put("kept")
	last := <-lost
	require.Empty(t, last.Events)
	require.ErrorContains(t, last.Err(), "permission denied")
	require.Len(t, (<-kept).Events, 1)
}

// Operators give their clients passwords first, and then enable logins.
func TestAWatchOfAClientWithAPasswordGoesOnWhenLoginsAreEnabled(t *testing.T) {
	g := startGuarded(t, nil)
	g.change((*accounts.Set).Disable)
	ready, stranger := g.etcdAs("owner").Watch(t.Context(), "app/k", clientv3.WithCreatedNotify()), g.etcdAs("").Watch(t.Context(), "app/k", clientv3.WithCreatedNotify())
	require.True(t, (<-ready).Created && (<-stranger).Created)

	g.change((*accounts.Set).Enable)
	g.put("app/k")
	require.Len(t, (<-ready).Events, 1)
	last := <-stranger
	require.ErrorContains(t, last.Err(), "user name is empty")
}

func TestATokenOfACopyDoesNotOpenTheOriginal(t *testing.T) {
	store, copied := t.TempDir(), filepath.Join(t.TempDir(), "copy")
	original := start(t, store, nil)
	require.NoError(t, original.AwaitReady(t.Context()))
	require.NoError(t, original.Gate.Change(t.Context(), gate.Caller{}, sim.EnableLogins))
	config := node.NewConfig(store)
	config.CacheDir = t.TempDir()
	_, err := clone.Run(t.Context(), config, clone.Job{Kind: catalog.Copy, To: copied, At: kv.Now, Progress: func(int64) {}})
	require.NoError(t, err)

	twin := start(t, copied, nil)
	require.ErrorIs(t, tryPut(t, twin.Listening, nil), picket.ErrDenied)
	token, err := twin.Gate.Login(t.Context(), gate.Caller{}, accounts.Root, sim.RootPassword)
	require.NoError(t, err)
	policy, err := original.Gate.Current(t.Context())
	require.NoError(t, err)
	_, err = policy.Admit(gate.Caller{Token: token})
	require.ErrorIs(t, err, kv.ErrBadToken)
}

func TestANodeWithOnlyLoginsToGuardItKeepsOtherMachinesOutUntilTheyAreEnabled(t *testing.T) {
	config := NewConfig("mem://")
	config.Listen, config.Node.CacheDir, config.Cluster.LocalUntilLogins = "127.0.0.1:0", t.TempDir(), true
	s, err := Start(t.Context(), config)
	require.NoError(t, err)
	defer func() { require.NoError(t, s.Close()) }()
	require.NoError(t, tryPut(t, s.Listening, nil))

	elsewhere := peer.WithOrigin(t.Context(), &peer.Origin{Addr: &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)}})
	ask := func(path, token string) string {
		request := httptest.NewRequestWithContext(elsewhere, http.MethodPost, "http://localhost"+path, strings.NewReader(oneKey))
		request.Header.Set("Authorization", token)
		request.Header.Set("Grpc-Metadata-Picket-Remote", "false")
		response := httptest.NewRecorder()
		s.web.Handler.ServeHTTP(response, request)
		return response.Body.String()
	}
	for _, path := range []string{"/v3/kv/put", "/v3/auth/enable", "/"} {
		require.Contains(t, ask(path, ""), "until logins are enabled", path)
	}
	require.NoError(t, s.Gate.Change(t.Context(), gate.Caller{}, sim.EnableLogins))
	token, err := s.Gate.Login(t.Context(), gate.Caller{}, accounts.Root, sim.RootPassword)
	require.NoError(t, err)
	require.Contains(t, ask("/v3/kv/put", token), "revision")
}

func TestAWatchOverAWebSocket(t *testing.T) {
	g := startGuarded(t, nil)
	url := "ws://" + g.Listening + "/v3/watch"
	conn, _, err := websocket.Dial(t.Context(), url, &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {g.tokens["owner"]}}}) //nolint:bodyclose // it is the connection
	require.NoError(t, err)
	defer conn.CloseNow() //nolint:errcheck // the node may have closed it
	exchange := func(request string) string {
		if request != "" {
			require.NoError(t, conn.Write(t.Context(), websocket.MessageText, []byte(request)))
		}
		_, message, err := conn.Read(t.Context())
		require.NoError(t, err)
		require.True(t, json.Valid(message), "each message is one response: %s", message)
		return strings.ReplaceAll(string(message), " ", "")
	}
	require.Contains(t, exchange(`{"create_request": {"key": "YXBwL2s=", "watch_id": 7}}`), `"created":true`)
	for range 2 {
		g.put("app/k")
		require.Contains(t, exchange(""), `"events":[{"kv":{"key":"YXBwL2s="`)
	}
	require.Contains(t, exchange(`{"cancel_request": {"watch_id": 7}}`), `"canceled":true`)

	_, response, err := websocket.Dial(t.Context(), url, &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {"http://example.com"}}}) //nolint:bodyclose // Dial has closed it
	require.Error(t, err)
	require.Equal(t, http.StatusForbidden, response.StatusCode, "a page from elsewhere")
}
