package peer

import (
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/bucket"
)

const (
	// AuthorityKey is the object that holds the certificate authority. Whoever can read it can act as a node.
	AuthorityKey = "ca"
	// nameSuffix ends the name in every node's certificate, and tells a peer's handshake from a client's.
	nameSuffix = ".peer.picket.invalid"
)

// An Authority is what nodes trust each other by.
type Authority struct {
	Certificate []byte `json:"certificate"` // DER
	Seed        []byte `json:"ed25519_seed"`
}

// A certificate lasts as long as timestamps do. What ends one is the replacement of the authority.
func template(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC),
		NotAfter:  time.Date(2061, time.January, 1, 0, 0, 0, 0, time.UTC),
	}
}

// Identity issues a node's certificate from the database's authority, which it makes if there is none.
func Identity(ctx context.Context, c bucket.Client, store bucket.Driver, name string) (*tls.Config, error) {
	authority, err := loadAuthority(ctx, c)
	if err != nil {
		return nil, err
	}
	return authority.Issue(store, name)
}

// Secret returns one that all of a database's nodes share, and that whoever may not read the authority cannot work out.
func Secret(ctx context.Context, c bucket.Client, instance uint64) ([]byte, error) {
	authority, err := loadAuthority(ctx, c)
	if err != nil {
		return nil, err
	}
	// A copy has the same authority, and its tokens must not open the original.
	return hkdf.Key(sha256.New, authority.Seed, nil, fmt.Sprint("logins of ", instance), sha256.Size)
}

func loadAuthority(ctx context.Context, c bucket.Client) (Authority, error) {
	stored, err := bucket.ReadText[Authority](ctx, c, AuthorityKey)
	if !errors.Is(err, bucket.ErrNotFound) {
		return stored.Value, err
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return Authority{}, err
	}
	root := template("Picket nodes")
	root.IsCA, root.BasicConstraintsValid, root.KeyUsage = true, true, x509.KeyUsageCertSign
	certificate, err := x509.CreateCertificate(rand.Reader, root, root, public, private)
	if err == nil {
		err = bucket.CreateText(ctx, c, AuthorityKey, Authority{certificate, private.Seed()})
	}
	if err != nil {
		return Authority{}, err
	}
	stored, err = bucket.RequireText[Authority](ctx, c, AuthorityKey)
	return stored.Value, err
}

// Issue makes a certificate, and returns the settings for both ends of mutual TLS with it.
// A copy of a store has the same authority, so the name says which of them the node serves.
func (a Authority) Issue(store bucket.Driver, name string) (*tls.Config, error) {
	place, err := store.Place()
	if err != nil {
		return nil, err
	}
	serverName := fmt.Sprintf("%016x%s", xxhash.Sum64String(place), nameSuffix)
	root, err := x509.ParseCertificate(a.Certificate)
	if err != nil || len(a.Seed) != ed25519.SeedSize {
		return nil, codec.Damaged(AuthorityKey, errors.New("it holds no certificate and key"))
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	leaf := template(name)
	leaf.DNSNames, leaf.ExtKeyUsage = []string{serverName}, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	certificate, err := x509.CreateCertificate(rand.Reader, leaf, root, public, ed25519.NewKeyFromSeed(a.Seed))
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	pool.AddCert(root)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		RootCAs:      pool, ServerName: serverName,
		ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert,
		MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"},
		// A client's session must not be resumed as a peer's.
		SessionTicketsDisabled: true,
	}, nil
}
