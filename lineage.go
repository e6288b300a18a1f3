package picket

import "github.com/picketdb/picket/internal/base/keyspace"

// ID tells this database from every other, its branches and copies included. A move keeps it.
func (db *DB) ID() uint64 { return db.reader.Lineage().ID }

// An Ancestor is a database that this one was branched or copied from.
type Ancestor struct {
	ID uint64
	// Revision is where the two parted: this database began with all that the ancestor ever wrote to the key up to there.
	Revision int64
}

// Ancestors returns the databases that have had a part in a key's history, oldest first, and 16 at most.
// The IDs are the same for every key, nil included; only the revisions can differ.
func (db *DB) Ancestors(key []byte) []Ancestor {
	var ancestors []Ancestor
	for _, a := range db.reader.Lineage().Ancestors {
		ancestors = append(ancestors, Ancestor{a.ID, int64(a.Through(keyspace.Stored(key)))})
	}
	return ancestors
}
