package server

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/tools/inspect"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/stream"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T, store string, clients *tls.Config) *Server {
	config := NewConfig(store)
	config.Listen, config.TLS, config.Node.CacheDir = "127.0.0.1:0", clients, t.TempDir()
	s, err := Start(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func tryPut(t *testing.T, address string, config *tls.Config) error {
	db, err := picket.Dial(t.Context(), address, picket.WithTLS(config))
	if err != nil {
		return err
	}
	defer func() { require.NoError(t, db.Close()) }()
	return rig.Put(t.Context(), db, rig.Data{"k": "v"})
}

// selfSigned returns settings for both ends that trust one certificate, which is for loopback.
func selfSigned(t *testing.T) *tls.Config { return selfSignedAs(t, "") }

func selfSignedAs(t *testing.T, commonName string) *tls.Config {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: commonName}, NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	certificate, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	pool := x509.NewCertPool()
	pool.AddCert(certificate)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
		RootCAs:      pool, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert,
	}
}

func get(t *testing.T, url string, config *tls.Config) (int, string) {
	transport := &http.Transport{TLSClientConfig: config.Clone(), ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	response, err := (&http.Client{Transport: transport}).Get(url)
	require.NoError(t, err)
	defer func() { require.NoError(t, response.Body.Close()) }()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(body)
}

func TestAClientWithoutTheRightCertificateIsRefused(t *testing.T) {
	trusted := selfSigned(t)
	s := start(t, "mem://", trusted)
	require.NoError(t, tryPut(t, s.Listening, trusted))

	stranger := &tls.Config{RootCAs: trusted.RootCAs, Certificates: selfSigned(t).Certificates}
	for _, config := range []*tls.Config{nil, {RootCAs: trusted.RootCAs}, stranger} {
		require.ErrorIs(t, tryPut(t, s.Listening, config), peer.ErrNotSent)
	}
	code, body := get(t, "https://"+s.Listening+"/", trusted)
	require.Equal(t, http.StatusOK, code)
	require.Contains(t, body, "Every cell is served")
	_, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: stranger}}).Get("https://" + s.Listening + "/") //nolint:bodyclose // there is no response
	require.Error(t, err)
	code, body = get(t, "http://"+s.Listening+"/metrics", nil)
	require.Equal(t, []any{http.StatusBadRequest, "This node speaks only TLS.\n"}, []any{code, body})
}

func hello(t *testing.T, address string, config *tls.Config) error {
	network := peer.NewClient(stream.Open, config)
	defer func() { require.NoError(t, network.Close()) }()
	request := &pb.Request{Body: &pb.Request_Peer{Peer: &pb.Peer{Body: &pb.Peer_Hello{Hello: new(pb.Hello)}}}}
	reply, err := wire.Call(t.Context(), network, address, peer.Urgent, request)
	if err != nil {
		return err
	}
	return wire.Err(reply)
}

func TestOnlyWhoeverHasTheStoreIsAPeer(t *testing.T) {
	store, copied := t.TempDir(), filepath.Join(t.TempDir(), "copy")
	s := start(t, store, nil)
	require.NoError(t, tryPut(t, s.Listening, nil))
	nodes, err := inspect.FindNodes(t.Context(), node.NewConfig(store))
	require.NoError(t, err)
	require.Equal(t, []string{s.Listening}, nodes.Addresses)
	require.NoError(t, hello(t, s.Listening, nodes.TLS))

	require.ErrorContains(t, hello(t, s.Listening, nil), "only a node of this database")
	other, err := start(t, "mem://", nil).Identity(t.Context())
	require.NoError(t, err)
	for _, certificates := range [][]tls.Certificate{nil, other.Certificates} {
		config := nodes.TLS.Clone()
		config.Certificates = certificates
		require.ErrorIs(t, hello(t, s.Listening, config), peer.ErrNotSent)
	}

	// A copy has the authority and the heartbeats, and must not lead to the original's nodes.
	require.NoError(t, os.CopyFS(copied, os.DirFS(store)))
	nodes, err = inspect.FindNodes(t.Context(), node.NewConfig(copied))
	require.NoError(t, err)
	require.ErrorContains(t, hello(t, nodes.Addresses[0], nodes.TLS), "certificate")
	twin, err := node.OpenStore(t.Context(), func() node.Config { c := node.NewConfig(copied); c.CacheDir = t.TempDir(); return c }())
	require.NoError(t, err)
	require.ErrorContains(t, wire.Err(s.ServeClient(t.Context(), &pb.Request{Store: twin.Instance})), "serves another database")
	require.NoError(t, twin.Close())
}

func TestListeningBeyondLoopbackNeedsAuthenticationOrConsent(t *testing.T) {
	for _, address := range []net.IP{nil, net.IPv4zero, net.IPv6unspecified, net.IPv4(192, 0, 2, 1)} {
		require.ErrorContains(t, new(Config).guard("", address), "--insecure")
		for mode, needsLogins := range map[tls.ClientAuthType]bool{tls.NoClientCert: true, tls.VerifyClientCertIfGiven: true, tls.RequireAndVerifyClientCert: false} {
			config := Config{TLS: &tls.Config{ClientAuth: mode}}
			require.NoError(t, config.guard("", address))
			require.Equal(t, needsLogins, config.Cluster.LocalUntilLogins)
		}
	}
}

func TestHealthAndMetrics(t *testing.T) {
	s := start(t, "mem://", nil)
	require.NoError(t, tryPut(t, s.Listening, nil))
	for path, want := range map[string][]string{
		"/livez": {"ok"}, "/readyz": {"ok"}, "/health": {`"health":"true"`},
		"/metrics": {
			`picket_commit_duration_seconds_count{outcome="committed"}`, `picket_bucket_requests_total{kind="PUT"}`,
			"picket_route_refreshes_total", "picket_fences_total 0", "picket_stages_in_doubt 0", "picket_clock_offset_seconds",
		},
	} {
		code, body := get(t, "http://"+s.Listening+path, nil)
		require.Equal(t, http.StatusOK, code, body)
		for _, part := range want {
			require.Contains(t, body, part)
		}
	}

	require.NoError(t, s.Member.Close())
	for path, want := range map[string]int{"/livez": 200, "/readyz": 503, "/health": 503} {
		code, _ := get(t, "http://"+s.Listening+path, nil)
		require.Equal(t, want, code, path)
	}
}

func TestAClientThatDoesNotReadDoesNotKeepANodeFromStopping(t *testing.T) {
	s := start(t, "mem://", nil)
	conn, err := grpc.NewClient(s.Listening, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithInitialWindowSize(1<<16))
	require.NoError(t, err)
	defer func() { require.NoError(t, conn.Close()) }()
	kv := etcdserverpb.NewKVClient(conn)
	for key := range byte(8) {
		_, err := kv.Put(t.Context(), &etcdserverpb.PutRequest{Key: []byte{key}, Value: make([]byte, 1<<20)})
		require.NoError(t, err)
	}
	stream, err := kv.RangeStream(t.Context(), &etcdserverpb.RangeRequest{Key: []byte{0}, RangeEnd: []byte{0}})
	require.NoError(t, err)
	_, err = stream.Recv()
	require.NoError(t, err)
	require.NoError(t, s.Member.Close())
}
