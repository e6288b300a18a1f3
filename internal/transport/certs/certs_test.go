package certs

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/test/bufconn"
)

// selfSigned writes a certificate for localhost that is its own authority.
func selfSigned(t *testing.T, files Files, name string) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), DNSNames: []string{"localhost"}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(files.Cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	require.NoError(t, os.WriteFile(files.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
}

func newFiles(t *testing.T) Files {
	dir := t.TempDir()
	return Files{Cert: filepath.Join(dir, "cert"), Key: filepath.Join(dir, "key"), Authorities: filepath.Join(dir, "cert")}
}

// handshake returns the server's view.
func handshake(t *testing.T, server, client *tls.Config) tls.ConnectionState {
	listener := bufconn.Listen(1 << 16)
	var dialling errgroup.Group
	dialling.Go(func() error {
		conn, err := listener.Dial()
		if err != nil {
			return err
		}
		return tls.Client(conn, client).Handshake()
	})
	conn, err := listener.Accept()
	require.NoError(t, err)
	secure := tls.Server(conn, server)
	require.NoError(t, secure.Handshake())
	require.NoError(t, dialling.Wait())
	return secure.ConnectionState()
}

func TestAClientIsVerifiedAgainstTheCurrentAuthorities(t *testing.T) {
	files := newFiles(t)
	selfSigned(t, files, "first")
	server, err := Server(files, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	require.Equal(t, tls.RequireAndVerifyClientCert, server.ClientAuth)

	selfSigned(t, files, "second")
	client, err := Client(files)
	require.NoError(t, err)
	client.ServerName = "localhost"
	chains := handshake(t, server, client).VerifiedChains
	require.Len(t, chains, 1)
	require.Equal(t, "second", chains[0][0].Subject.CommonName)
}

func TestAServerDoesNotStartOnBadFiles(t *testing.T) {
	files, logger := newFiles(t), slog.New(slog.DiscardHandler)
	_, err := Server(files, logger)
	require.ErrorIs(t, err, os.ErrNotExist)

	selfSigned(t, files, "node")
	files.Authorities = files.Key
	_, err = Server(files, logger)
	require.ErrorContains(t, err, files.Key+": the file holds no certificate")
}
