package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// tlsFiles are in PEM.
type tlsFiles struct{ ca, cert, key string }

// load returns nil if no file is named.
func (f tlsFiles) load() (*tls.Config, error) {
	if f == (tlsFiles{}) {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if (f.cert == "") != (f.key == "") {
		return nil, usagef("a certificate and its key go together: give both")
	}
	if f.cert != "" {
		pair, err := tls.LoadX509KeyPair(f.cert, f.key)
		if err != nil {
			return nil, fmt.Errorf("certificate %s and key %s: %w", f.cert, f.key, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if f.ca != "" {
		pem, err := os.ReadFile(f.ca)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no certificate in PEM", f.ca)
		}
	}
	return config, nil
}

// forServer requires a client's certificate whenever it has an authority to judge one by, as etcd does.
func (f tlsFiles) forServer(clientCertAuth bool) (*tls.Config, error) {
	switch {
	case clientCertAuth && f.ca == "":
		return nil, usagef("--client-cert-auth needs --trusted-ca-file")
	case f.ca != "" && f.cert == "":
		return nil, usagef("--trusted-ca-file needs --cert-file and --key-file")
	}
	config, err := f.load()
	if err == nil && f.ca != "" {
		config.ClientCAs, config.ClientAuth = config.RootCAs, tls.RequireAndVerifyClientCert
	}
	return config, err
}
