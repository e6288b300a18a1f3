// Package placement recommends a writer for each cell, with no member list and no coordinator.
//
// Each node keeps renewing a lease whose key says all that the others
// need, so one listing gives the membership. Memberships may differ: a recommendation only
// decides who contends for a lease.
package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/picketdb/picket/internal/storage/lease"
)

// A Node is a name, and where its process listens.
type Node struct{ Name, Address string }

// NodeOf returns the node that has a tenure.
func NodeOf(tenure lease.Name) Node { return Node{tenure.Node, tenure.Address} }

// JoinedName returns the name of a joined process, given one that others may share, and its holder's id.
func JoinedName(shared, holder string) string {
	return shared + lease.JoinedMark + strings.ToLower(holder[max(0, len(holder)-10):])
}

// Joined reports whether the node is a program that has joined the cluster. Such a one serves only its peers.
func (n Node) Joined() bool { return lease.IsJoined(n.Name) }

func (n Node) String() string { return n.Name + "@" + n.Address }

// A Membership is the live nodes, in the order of their names.
type Membership []Node

// With returns the membership with n in it.
func (m Membership) With(n Node) Membership {
	i, found := slices.BinarySearchFunc(m, n, func(a, b Node) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Address, b.Address)) })
	if found {
		return m
	}
	return slices.Insert(slices.Clone(m), i, n)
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

// Servers leaves out the joined processes.
func (m Membership) Servers() Membership { return slices.DeleteFunc(slices.Clone(m), Node.Joined) }

// Addresses returns the nodes'.
func (m Membership) Addresses() (addresses []string) {
	for _, node := range m {
		addresses = append(addresses, node.Address)
	}
	return addresses
}
