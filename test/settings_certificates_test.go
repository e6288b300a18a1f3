package test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A credential is a certificate for loopback that is its own authority, with its key.
type credential struct{ cert, key []byte }

func newCredential(t *testing.T, name string) credential {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	return credential{pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})}
}

// trusting returns the settings of a client that shows c.
func (c credential) trusting(t *testing.T, servers ...credential) *tls.Config {
	pair, err := tls.X509KeyPair(c.cert, c.key)
	require.NoError(t, err)
	config := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool(), ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	for _, server := range servers {
		require.True(t, config.RootCAs.AppendCertsFromPEM(server.cert))
	}
	return config
}

// mountSecret writes or replaces a Secret's files in dir as the kubelet does: they are links through ..data, which it swaps.
func mountSecret(t *testing.T, dir string, files map[string][]byte) {
	require.NoError(t, os.MkdirAll(dir, 0o700))
	version, err := os.MkdirTemp(dir, "..version") //nolint:usetesting // it must be beside the links
	require.NoError(t, err)
	for name, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(version, name), content, 0o600))
		err := os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name))
		if !os.IsExist(err) {
			require.NoError(t, err)
		}
	}
	require.NoError(t, os.Symlink(filepath.Base(version), filepath.Join(dir, "..data_tmp")))
	require.NoError(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
}
