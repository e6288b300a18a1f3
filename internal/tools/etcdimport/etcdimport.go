// Package etcdimport fills an empty database from an etcd: from its snapshot file, by a copy of one revision, or by following it.
//
// Each way writes the keys first, and verifies them. The leases come after that, since a lease that is not stored
// cannot run out. The accounts come last, since they may lock the importer out.
package etcdimport

import "github.com/picketdb/picket/internal/accounts"

// Copied is what an import has done.
type Copied struct {
	Keys   int64 `json:"keys"`
	Leases int   `json:"leases"`
	// Revision is the source's.
	Revision int64 `json:"source_revision"`
	// Behind is how many revisions the source has had since, which are not in the copy.
	Behind int64 `json:"revisions_behind"`

	Users  int  `json:"users,omitzero"`
	Roles  int  `json:"roles,omitzero"`
	Logins bool `json:"logins_enabled,omitzero"`
	// AccountsLeftOut is set if etcd did not give its users and roles.
	AccountsLeftOut bool `json:"accounts_left_out,omitzero"`
}

func (c *Copied) count(ttls map[int64]int64, set accounts.Set) {
	c.Leases, c.Users, c.Roles, c.Logins = len(ttls), len(set.Users), len(set.Roles), set.Enabled
}

// An Observer is told how an import goes.
type Observer interface {
	// Wrote reports bytes of keys and values that have been committed.
	Wrote(bytes int64)
	// Warn reports something that does not end the import.
	Warn(message string)
}
