// Package placement recommends a writer for each cell, with no member list and no coordinator.
//
// Each ready node keeps rewriting a heartbeat whose name says all that the others
// need, so one listing gives the membership. Memberships may differ: a recommendation only
// decides who contends for a lease.
package placement

import (
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/picketdb/picket/internal/bucket"
)

const (
	prefix = "nodes/"
	// LiveIntervals is how many of its intervals a heartbeat counts for.
	LiveIntervals = 3
)

// A Node is what a heartbeat's name says.
type Node struct {
	Name, Address string
	Interval      time.Duration
}

func (n Node) String() string { return n.Name + "@" + n.Address }

func (n Node) key() string {
	return fmt.Sprintf("%s%s@%s@%s", prefix, n.Name, url.QueryEscape(n.Address), n.Interval)
}

func parseKey(key string) (Node, bool) {
	parts := strings.Split(strings.TrimPrefix(key, prefix), "@")
	if len(parts) != 3 {
		return Node{}, false
	}
	address, addressErr := url.QueryUnescape(parts[1])
	interval, intervalErr := time.ParseDuration(parts[2])
	return Node{parts[0], address, interval}, addressErr == nil && intervalErr == nil
}

// A Membership is the live nodes.
type Membership []Node

// liveAt judges a listing at a time by the bucket's clock.
func liveAt(entries []bucket.Entry, now time.Time) (live Membership) {
	for _, entry := range entries {
		if node, ok := parseKey(entry.Key); ok && now.Sub(entry.Modified) < LiveIntervals*node.Interval {
			live = append(live, node)
		}
	}
	return live
}

// Candidate returns the node that should hold a cell, or the zero Node if the membership is
// empty. It hashes names, so a node that comes or goes moves only its own cells.
func (m Membership) Candidate(cell uint64) (best Node) {
	var highest uint64
	for _, node := range m {
		score := xxhash.Sum64(fmt.Appendf(nil, "%d/%s", cell, node.Name))
		if score > highest || score == highest && node.Address > best.Address {
			best = node
			highest = score
		}
	}
	return best
}

// Addresses returns the nodes'.
func (m Membership) Addresses() (addresses []string) {
	for _, node := range m {
		addresses = append(addresses, node.Address)
	}
	return addresses
}
