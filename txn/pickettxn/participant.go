// Package pickettxn lets a Picket database be a participant, or hold a decision log:
//
//	stock := pickettxn.New("stock", db)
//	log := txn.ReplicatedLog(pickettxn.Store(db), "orders", instance)
//
// No two running processes may have the same instance, and a host's name is not enough if several share the host.
package pickettxn

import (
	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/outside"
	"github.com/picketdb/picket/txn"
)

// New returns db as a participant, whose work gets a transaction of db's own. It needs a replicated log,
// and is a [txn.Nester] and [txn.Identified]. Several may share a database.
//
// A stage locks what its work has read and written, in the database itself. Until its domain ends it, any commit that would
// change those keys waits, whoever makes it, and another stage gets a [txn.ErrConflict]. Reads and watches go on, and see the work
// once it is confirmed, at a fresh revision. A stage lasts through failovers, copies and moves, and is limited to picket.MaxValueSize.
func New(name string, db *picket.DB) txn.Resource[*picket.Tx] {
	return outside.NewParticipant(name, db).(txn.Resource[*picket.Tx])
}
