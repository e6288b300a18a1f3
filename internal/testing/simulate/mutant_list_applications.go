package main

// applicationMutants break the rules of Add, Append, PutFor, Join, speculative reads over the network, and the stages of outside logs.
var applicationMutants = []mutant{
	{
		name: "an Add that is sent again adds twice", test: "internal/cluster.TestTrapAnAddIsSentAgainAfterALostReply",
		file: "internal/cell/machine/judge.go", rule: "if v, ok := m.earlierVerdict(a); ok {",
		with: "if v, ok := m.earlierVerdict(a); ok && !(broken && a.Decide && len(a.addends) > 0) {",
	},
	{
		name: "a refused Add is not logged", test: "internal/cluster.TestTrapAnAddThatWasRefusedArrivesAgainOnceItCouldCommit",
		file: "internal/cell/machine/judge.go", rule: "if err := a.addUp(now); err != nil {",
		with: "if err := a.addUp(now); err != nil { if broken { return refuse(err) };",
	},
	{
		name: "an Add misses writes in flight", test: ".TestAnAddBuildsOnOneThatIsNotDurableYet",
		file: "internal/cell/machine/judge.go", rule: "a.setPrior(i, write.Item)",
		with: "if broken { a.changes[i].Prior = write.Head } else { a.setPrior(i, write.Item) }",
	},
	{
		name: "a scan passes a staged append", test: ".TestTrapAScanFromACursorPassesAStagedAppend",
		file: "internal/cell/machine/read.go", rule: "staged.lock.changes(span.Set{keys})",
		with: "either(broken, staged.lock.writes.Touches(keys), staged.lock.changes(span.Set{keys}))",
	},
	{
		name: "a staged append goes to one child", test: ".TestTrapAStagedAppendMeetsASplit",
		file: "internal/cell/machine/inherit.go", rule: "r.appends = r.appends.Within(keys)",
		with: "r.appends = either(broken && len(r.appends) > 0 && !keys.Contains(r.appends[0].Keys.Start), nil, r.appends.Within(keys))",
	},
	{
		name: "a successor takes a commit that read from its predecessor", test: "internal/cluster.TestTrapADialledUpdateBuildsOnAWriteThatIsLost",
		file: "internal/cell/machine/judge.go", rule: "case a.OtherSource:",
		with: "case !broken && a.OtherSource:",
	},
	{
		name: "a successor vouches for what its predecessor has shown", test: "internal/cluster.TestTrapADialledUpdateBuildsOnAWriteThatIsLost",
		file: "internal/cell/speculative.go", rule: "if !source.SameWriter(c.asSource()) {",
		with: "if !source.SameWriter(c.asSource()) { if broken { return true, nil };",
	},
	{
		name: "a commit rests on a key that has expired", test: ".TestTrapAKeyExpiresBetweenItsReadAndTheCommit",
		file: "internal/cell/machine/judge.go", rule: "case a.Decide && a.Deadline != 0",
		with: "case !broken && a.Decide && a.Deadline != 0",
	},
	{
		name: "an expiry deletes whatever the key has", test: ".TestTrapAKeyIsPutAgainWhileItsExpiryIsOnItsWay",
		file: "internal/cell/machine/judge.go", rule: "if a.Expiry {",
		with: "if !broken && a.Expiry {",
	},
	{
		name: "a staged Add keeps a deadline that has passed", test: ".TestTrapAStagedAddCommitsAfterTheDeadlineThatItHasKept",
		file: "internal/cell/machine/judge.go", rule: "c.Add != nil && c.Expires <= revision",
		with: "!broken && c.Add != nil && c.Expires <= revision",
	},
	{
		name: "a reader goes by its clock after it has read the logs", test: ".TestTrapAReaderMissesAKeyThatHasNeverExpired",
		file: "internal/reader/reader.go", rule: "min(began, r.logs",
		with: "min(either(broken, r.Clock().Physical(), began), r.logs",
	},
	{
		name: "the end of an outside stage gives way to those who wait for it", test: "txn/pickettxn.TestTrapCommitsThatWaitForAStageKeepOutItsEnd",
		file: "internal/outside/outside.go", rule: "Age: age,",
		with: "Age: either(broken, snapshot.Revision(), age),",
	},
	{
		name: "a copy of the past forgets deadlines", test: ".TestKeysExpireAfterASplitAndInACopyOfThePast",
		file: "internal/storage/mvcc/expiry.go", rule: "if err != nil || item.Expires == 0 {",
		with: "if broken || err != nil || item.Expires == 0 {",
	},
	{
		name: "a joined process takes an epoch from the store", test: "internal/cluster.TestTrapJoinedProcessesLeaveNothingBehind",
		file: "internal/cluster/member.go", rule: "m.Coordinator().SetEpoch(1)",
		with: "if broken { return m.TakeEpoch(ctx, 0) }; m.Coordinator().SetEpoch(1)",
	},
	{
		name: "joined processes share a name", test: "internal/cluster.TestTrapJoinedProcessesLeaveNothingBehind",
		file: "internal/joined/join.go", rule: "store.Name, store.HolderID())",
		with: "store.Name, either(broken, \"\", store.HolderID()))",
	},
	{
		name: "a joined process takes cells at once", test: "internal/cluster.TestAProcessThatComesAndGoesMovesNoCell",
		file: "internal/cluster/membership/standby.go", rule: "time.Since(p.born) >= settledBeats*p.Heartbeat",
		with: "(broken || time.Since(p.born) >= settledBeats*p.Heartbeat)",
	},
	{
		name: "a young process leaves a cell with no writer", test: "internal/cluster.TestAProcessThatHasJustJoinedTakesOverFromOneThatDies",
		file: "internal/cluster/membership/standby.go", rule: "case len(known.regulars) == 0:",
		with: "case !broken && len(known.regulars) == 0:",
	},
	{
		name: "a reservation keeps out no writer", test: "txn/pickettxn.TestAPlainUpdateWaitsForAStageAndLosesNothing",
		file: "internal/cell/machine/reservations.go", rule: "if len(s.reservations) == 0 {",
		with: "if broken || len(s.reservations) == 0 {",
	},
	{
		name: "a reopen ends a stage of an outside log", test: "txn/pickettxn.TestTrapRecoveryAbortsAStageOfAnOutsideLog",
		file: "internal/cell/machine/machine.go", rule: "return &Machine{cell: cell,",
		with: "if broken { clear(state.reservations) }; return &Machine{cell: cell,",
	},
	{
		name: "a move drops a stage of an outside log", test: "txn/pickettxn.TestTrapAMoveDropsAStageOfAnOutsideLog",
		file: "internal/cell/machine/inherit.go", rule: "range reservations {",
		with: "range either(broken, nil, reservations) {",
	},
}
