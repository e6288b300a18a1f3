package outside

// NewParticipant is set by package picket, and called by package pickettxn. So the participant can reach into a
// transaction, and users are given only one name for it. db is a *picket.DB, and the result a txn.Resource[*picket.Tx]:
// this package lies below both, and cannot name them.
var NewParticipant func(name string, db any) any
