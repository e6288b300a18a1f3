package main

import (
	"crypto/tls"
	"log/slog"

	"github.com/picketdb/picket/internal/transport/certs"
)

// tlsFiles are in PEM.
type tlsFiles struct{ ca, cert, key string }

var errHalfAPair = usagef("a certificate and its key go together: give both")

// load returns a client's settings, or nil if no file is named.
func (f tlsFiles) load() (*tls.Config, error) {
	switch {
	case f == tlsFiles{}:
		return nil, nil
	case (f.cert == "") != (f.key == ""):
		return nil, errHalfAPair
	}
	return certs.Client(certs.Files{Cert: f.cert, Key: f.key, Authorities: f.ca})
}

// forServer returns nil if no file is named. The logger is told of renewals.
func (f tlsFiles) forServer(clientCertAuth bool, logger *slog.Logger) (*tls.Config, error) {
	switch {
	case clientCertAuth && f.ca == "":
		return nil, usagef("--client-cert-auth needs --trusted-ca-file")
	case f.ca != "" && f.cert == "":
		return nil, usagef("--trusted-ca-file needs --cert-file and --key-file")
	case f == tlsFiles{}:
		return nil, nil
	case (f.cert == "") != (f.key == ""):
		return nil, errHalfAPair
	}
	return certs.Server(certs.Files{Cert: f.cert, Key: f.key, Authorities: f.ca}, logger)
}
