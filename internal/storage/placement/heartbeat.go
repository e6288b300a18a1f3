package placement

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/storage/lease"
)

// In a store of format 1, a node that is ready keeps rewriting a heartbeat, whose key says all that the others need.
// Nodes of that format's release know each other in no other way. Once the format is raised, heartbeats count for nothing.

const (
	heartbeatPrefix = "nodes/"
	// LiveIntervals is how many heartbeats a node may miss, and still be given cells.
	LiveIntervals = 3
)

// A Heartbeat is what the key of one says.
type Heartbeat struct {
	Node
	Interval time.Duration
}

// A heartbeatBody is for readers of the bucket, and says which release has written it.
type heartbeatBody struct {
	Complete lease.Completeness `json:"complete"`
	// Tenured is set by a node that has a node lease too.
	Tenured bool `json:"tenured,omitempty"`
}

func (h Heartbeat) key() string {
	return fmt.Sprintf("%s%s@%s@%s", heartbeatPrefix, h.Name, url.QueryEscape(h.Address), h.Interval)
}

func parseHeartbeat(key string) (Heartbeat, bool) {
	parts := strings.Split(strings.TrimPrefix(key, heartbeatPrefix), "@")
	if len(parts) != 3 {
		return Heartbeat{}, false
	}
	address, addressErr := url.QueryUnescape(parts[1])
	interval, intervalErr := time.ParseDuration(parts[2])
	return Heartbeat{Node{parts[0], address}, interval}, addressErr == nil && intervalErr == nil
}

// Write rewrites the heartbeat.
func (h Heartbeat) Write(ctx context.Context, c bucket.Client, complete lease.Completeness) error {
	body, err := codec.MarshalText(h.key(), heartbeatBody{Complete: complete, Tenured: true})
	if err != nil {
		return err
	}
	return c.Put(ctx, h.key(), body)
}

// Remove takes the node out of the old release's memberships.
func (h Heartbeat) Remove(ctx context.Context, c bucket.Client) error { return c.Delete(ctx, h.key()) }

// readHeartbeat returns an empty body for a node that has left since the listing, or whose release writes none.
func readHeartbeat(ctx context.Context, c bucket.Client, key string) (heartbeatBody, error) {
	text, err := bucket.ReadText[heartbeatBody](ctx, c, key)
	if errors.Is(err, bucket.ErrNotFound) || errors.Is(err, codec.ErrDamaged) {
		err = nil
	}
	return text.Value, err
}

// OldNodes returns the live nodes of format 1's release, as of a time that the bucket's clock has reached.
func OldNodes(ctx context.Context, c bucket.Client, now time.Time) (live Membership, _ error) {
	entries, err := c.ListAll(ctx, heartbeatPrefix)
	if err != nil {
		return nil, err
	}
	now = latest(now, entries)
	for _, entry := range entries {
		h, ok := parseHeartbeat(entry.Key)
		if !ok || now.Sub(entry.Modified) >= LiveIntervals*h.Interval {
			continue
		}
		body, err := readHeartbeat(ctx, c, entry.Key)
		if err != nil {
			return nil, err
		}
		if !body.Tenured {
			live = live.With(h.Node)
		}
	}
	return live, nil
}

// DeadHeartbeats returns those that stopped long before a time by the bucket's clock.
// Deleting one that has just come back to life only hides it until its next beat.
func DeadHeartbeats(ctx context.Context, c bucket.Client, now time.Time) ([]bucket.Entry, error) {
	entries, err := c.ListAll(ctx, heartbeatPrefix)
	return slices.DeleteFunc(entries, func(e bucket.Entry) bool { return now.Sub(e.Modified) <= keepDead }), err
}
