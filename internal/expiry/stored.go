// Package expiry deletes keys whose owner has stopped renewing them. These are the leases of etcd's clients, and
// in this package "lease" means one of those. They have nothing to do with the lease by which a writer holds a cell.
//
// A lease, and the list of its keys, are keys of Picket's own in the first cell. So ordinary transactions grant,
// attach and revoke, on any node. How long each has left is kept only in memory, by the Expirer of the node
// that writes the first cell, so a renewal writes nothing.
package expiry

import (
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// The kinds of Picket's own keys that this package stores.
const (
	// A lease's key ends in its id, and holds its time to live.
	leaseKind = 'l'
	// An attachment is a lease's id and then a stored key, and holds nothing. It may be out of date, since a put that
	// takes the key off the lease does not read it first. The key's own version says which lease it has.
	attachmentKind = 'a'
	// One key holds the epoch of the first cell's last writer that began to count leases down.
	epochKind = 'k'
)

func allLeases() span.Span { return span.Prefix(keyspace.Own(leaseKind)) }

func leaseKey(id int64) []byte { return keyspace.Own(leaseKind, keyspace.Number(id)) }

func attachmentKey(id int64, key []byte) []byte {
	return keyspace.Own(attachmentKind, keyspace.Number(id), key)
}

func epochKey() []byte { return keyspace.Own(epochKind) }

// A grant is one life of a lease's id. A client may revoke an id and have it granted again, and the
// revision tells the two apart, so that the first one's deadline does not end the second.
type grant struct {
	revision hlc.Timestamp
	ttl      int64 // in seconds
}

func toGrant(lease kv.Item) grant {
	return grant{revision: lease.Revision, ttl: min(keyspace.LastNumber(lease.Value), MaxTTL)}
}
