package server

import (
	"context"
	"errors"
	"net/http"
	"time"

	grpcpeer "google.golang.org/grpc/peer"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/api/etcdapi"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/cluster/gate"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/stream"
)

// withOrigin lets Picket's own protocol see who is at the other end of a stream.
func withOrigin(serve stream.Server) stream.Server {
	return func(ctx context.Context, frames stream.Source, send func([]byte) error) error {
		if client, ok := grpcpeer.FromContext(ctx); ok {
			ctx = peer.WithOrigin(ctx, client.Addr)
		}
		return serve(ctx, frames, send)
	}
}

// accountsPatience is how long the status page waits for the accounts.
const accountsPatience = time.Second

// requireReader keeps a page from all but those who may read every key, since the cells' borders are keys.
func (s *Server) requireReader(page http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rights, err := s.rightsOf(r)
		if err == nil {
			err = rights.CheckRead(keyspace.Span(span.Span{}))
		}
		switch {
		case err == nil:
			page.ServeHTTP(w, r)
		case errors.Is(err, gate.ErrLocalOnly):
			http.Error(w, err.Error(), http.StatusForbidden)
		case errors.Is(err, kv.ErrDenied):
			// A browser asks for a password only on this status, and its user may have another login than the certificate's.
			w.Header().Set("WWW-Authenticate", `Basic realm="Picket", charset="UTF-8"`)
			http.Error(w, "Log in as a user who may read every key: "+err.Error(), http.StatusUnauthorized)
		case errors.Is(err, gate.ErrTooManyLogins):
			http.Error(w, err.Error(), http.StatusTooManyRequests)
		default:
			http.Error(w, "This node has not been able to read the users and roles yet. /health says why.", http.StatusServiceUnavailable)
		}
	})
}

// rightsOf takes a name and a password as a browser sends them, or a token, or a certificate.
func (s *Server) rightsOf(r *http.Request) (accounts.Rights, error) {
	// The page is most needed in an outage, and shows no value. So it then goes by the accounts that the node last read.
	waiting, cancel := context.WithTimeout(r.Context(), accountsPatience)
	defer cancel()
	policy, err := s.Gate.CurrentOrLast(waiting)
	if err != nil {
		return accounts.Rights{}, err
	}
	caller := gate.CallerFrom(peer.OriginOf(r.Context()), etcdapi.TokenIn(r.Header.Get("Authorization")))
	if name, password, ok := r.BasicAuth(); ok && policy.Enabled {
		if caller.Token, err = policy.Login(r.Context(), caller, name, password); err != nil {
			return accounts.Rights{}, err
		}
	}
	return policy.Admit(caller)
}
