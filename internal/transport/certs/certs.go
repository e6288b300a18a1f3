// Package certs makes TLS settings from files in PEM. A server's follow the files as they are renewed.
package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
)

// Files are paths. Cert and Key go together.
type Files struct {
	Cert, Key string
	// Authorities are those that the other end's certificate must come from.
	Authorities string
}

// Client reads the files once. It shows no certificate without Cert, and trusts the system's authorities without Authorities.
func Client(files Files) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if files.Cert != "" {
		pair, err := files.pair().load()
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{*pair}
	}
	if files.Authorities == "" {
		return config, nil
	}
	pool, err := files.authorities().load()
	if err != nil {
		return nil, err
	}
	config.RootCAs = pool
	return config, nil
}

// Server requires a client's certificate whenever it has an authority to judge one by, as etcd does.
// The certificate comes through GetCertificate, and the current authorities through GetConfigForClient.
func Server(files Files, logger *slog.Logger) (*tls.Config, error) {
	pair, err := follow(files.pair(), logger)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair.current(), nil },
	}
	if files.Authorities == "" {
		return config, nil
	}
	authorities, err := follow(files.authorities(), logger)
	if err != nil {
		return nil, err
	}
	config.ClientAuth = tls.RequireAndVerifyClientCert
	// Without a pool here, a user of the settings that passed over GetConfigForClient would trust the system's authorities.
	config.ClientCAs = authorities.current()
	config.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		renewed := config.Clone()
		renewed.ClientCAs = authorities.current()
		return renewed, nil
	}
	return config, nil
}

func (f Files) pair() source[*tls.Certificate] {
	return source[*tls.Certificate]{
		name:  "certificate " + f.Cert + " and key " + f.Key,
		paths: []string{f.Cert, f.Key},
		parse: func(contents [][]byte) (*tls.Certificate, error) {
			if endsInsideBlock(contents[0]) {
				return nil, errCutShort
			}
			pair, err := tls.X509KeyPair(contents[0], contents[1])
			return &pair, err
		},
	}
}

func (f Files) authorities() source[*x509.CertPool] {
	return source[*x509.CertPool]{
		name:  "authorities " + f.Authorities,
		paths: []string{f.Authorities},
		parse: func(contents [][]byte) (*x509.CertPool, error) {
			if endsInsideBlock(contents[0]) {
				return nil, errCutShort
			}
			pool := x509.NewCertPool()
			found := pool.AppendCertsFromPEM(contents[0])
			if !found {
				return nil, errors.New("the file holds no certificate in PEM")
			}
			return pool, nil
		},
	}
}

var errCutShort = errors.New("a certificate is cut short")

// endsInsideBlock notices a half-written chain or bundle, of which the standard library takes the certificates that are whole.
func endsInsideBlock(text []byte) bool {
	for {
		block, rest := pem.Decode(text)
		if block == nil {
			return bytes.Contains(rest, []byte("-----BEGIN"))
		}
		text = rest
	}
}
