// Package placement recommends a writer for each cell, with no member list and no coordinator.
//
// Each ready node keeps rewriting a heartbeat whose name says all that the others
// need, so one listing gives the view. Views may differ: a recommendation only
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

// viewAt judges a listing at a time by the bucket's clock.
func viewAt(entries []bucket.Entry, now time.Time) (view Membership) {
	for _, entry := range entries {
		if node, ok := parseKey(entry.Key); ok && now.Sub(entry.Modified) < LiveIntervals*node.Interval {
			view = append(view, node)
		}
	}
	return view
}

// Candidate returns the node that should hold a cell, or the zero Node if the view is
// empty. It hashes names, so a node that comes or goes moves only its own cells.
func (v Membership) Candidate(cell uint64) (best Node) {
	var highest uint64
	for _, node := range v {
		score := xxhash.Sum64(fmt.Appendf(nil, "%d/%s", cell, node.Name))
		if score > highest || score == highest && node.Address > best.Address {
			best, highest = node, score
		}
	}
	return best
}

// Addresses returns the nodes'.
func (v Membership) Addresses() (addresses []string) {
	for _, node := range v {
		addresses = append(addresses, node.Address)
	}
	return addresses
}
