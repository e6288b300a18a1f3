package lease

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/bucket"
)

// A Survey tells how long leases have to run, for a caller that only looks. It reads each node lease once.
type Survey struct {
	bucket bucket.Client
	now    time.Time

	mu    sync.Mutex
	nodes map[string]bucket.Text[NodeRecord] // by key
}

// NewSurvey judges as of a time by the bucket's clock.
func NewSurvey(c bucket.Client, now time.Time) *Survey {
	return &Survey{bucket: c, now: now, nodes: map[string]bucket.Text[NodeRecord]{}}
}

// Remaining is 0 for a lease that is free.
func (s *Survey) Remaining(ctx context.Context, stored bucket.Text[Record]) (time.Duration, error) {
	r := stored.Value
	if r.State == Released {
		return 0, nil
	}
	if r.Tenure != "" {
		node, err := s.node(ctx, r.Tenure)
		if !errors.Is(err, codec.ErrMissing) {
			return node.Value.Remaining(node.Modified, s.now), err
		}
	}
	return max(0, expiry(stored.Modified, r.Duration).Sub(s.now)), nil
}

func (s *Survey) node(ctx context.Context, key string) (bucket.Text[NodeRecord], error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if node, ok := s.nodes[key]; ok {
		return node, nil
	}
	node, err := ReadNode(ctx, s.bucket, key)
	if err == nil {
		s.nodes[key] = node
	}
	return node, err
}
