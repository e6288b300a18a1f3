package etcdapi

import (
	"context"
	"errors"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// errRightsChanged ends a stream that has a watch which is no longer allowed. On this code etcd's client logs in again and resumes
// its watches. So one that only needed a new token loses nothing, and any other is then refused with the reason.
var errRightsChanged = status.Error(codes.Unavailable, "picket: a watch on this stream is no longer permitted: log in, and create its watches again")

// checkReadable returns a kv.ErrDenied unless the stream's client may read a span.
func (s *watchStream) checkReadable(keys span.Span) error {
	rights, err := passOf(s.ctx).rights(s.ctx)
	if err != nil {
		return err
	}
	return rights.CheckRead(keys)
}

// checkWatchers returns a kv.ErrDenied if any is no longer allowed.
func (s *watchStream) checkWatchers(context.Context) error {
	s.hub.mu.Lock()
	watchers := slices.Collect(maps.Values(s.watchers))
	s.hub.mu.Unlock()
	for _, w := range watchers {
		if err := s.checkReadable(w.keys); err != nil {
			return err
		}
	}
	return nil
}

func toStreamError(err error) error {
	if errors.Is(err, kv.ErrDenied) {
		return errRightsChanged
	}
	return err
}
