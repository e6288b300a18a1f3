package main

// loginMutants break the rules by which a change of the users and roles holds on every node.
var loginMutants = []mutant{
	{
		name: "a node that is told of new accounts keeps the old", test: "internal/cluster.TestARevocationHoldsOnEveryNodeOnceItHasReturned",
		file: "internal/cluster/gate/gate.go", rule: "g.forgets++",
		with: "g.forgets += either[uint64](broken, 0, 1)",
	},
	{
		name: "a node keeps the accounts with no grants", test: "internal/cluster.TestTrapADeposedNodeKeepsARevokedPermission",
		file: "internal/cluster/witness/witness.go", rule: "g.covers(0)",
		with: "(broken || g.covers(0))",
	},
	{
		name: "a node keeps the accounts from one lease to the next", test: "internal/cluster.TestTrapADeposedNodeKeepsARevokedPermission",
		file: "internal/cluster/gate/gate.go", rule: "period{tenure, g.forgets}",
		with: `period{either(broken, "", tenure), g.forgets}`,
	},
	{
		name: "a change of the accounts passes over a silent node", test: "internal/cluster.TestAChangeIsNotDoneWhileALiveNodeHasNotHeardOfIt",
		file: "internal/cluster/membership/accounts.go", rule: "record.Value.State == lease.Ended",
		with: "(broken || record.Value.State == lease.Ended)",
	},
	{
		name: "a refused change of the accounts waits for no node", test: "internal/cluster.TestAChangeIsNotDoneWhileALiveNodeHasNotHeardOfIt",
		file: "internal/cluster/gate/gate.go", rule: "cmp.Or(g.Announce(ctx), refusal)",
		with: "cmp.Or(either(broken, refusal, nil), g.Announce(ctx), refusal)",
	},
	{
		name: "a change of the accounts goes by the last listing", test: "internal/cluster.TestTrapANodeThatHasOnlyJustStartedMissesARevocation",
		file: "internal/cluster/membership/accounts.go", rule: "untold, err := placement.TenuresThatMayLast(ctx, p.Host.Bucket, time.Time{})",
		with: "known := p.Roster.snapshot().listed.tenures; " +
			"untold, err := placement.TenuresThatMayLast(ctx, p.Host.Bucket, time.Time{}); untold = either(broken, known, untold)",
	},
	{
		name: "a read of the accounts counts for a later period", test: "internal/cluster.TestTrapAReadOfTheAccountsOutlastsAChange",
		file: "internal/cluster/gate/gate.go", rule: "ended, _ := g.present()",
		with: "ended, _ := g.present(); began = either(broken, ended, began)",
	},
	{
		name: "no node looks for changes of the accounts", test: "internal/cluster.TestAChangeThatNoNodeWasToldOfHoldsAfterAHeartbeat",
		file: "internal/cluster/gate/gate.go", rule: "g.Changed(), interval",
		with: "g.Changed(), either(broken, time.Hour, interval)",
	},
	{
		name: "a change of the accounts does not judge its caller", test: "internal/cluster.TestTrapOneWhoHasJustLostTheRoleRootGivesItBack",
		file: "internal/cluster/gate/gate.go", rule: "rights.CheckRoot()",
		with: "either(broken, nil, rights.CheckRoot())",
	},
	{
		name: "a watch is judged only as it begins", test: "internal/cluster.TestTrapAWatchOutlivesItsPermission",
		file: "internal/cluster/rpc/client.go", rule: "_, err = permitted(ctx)",
		with: "_, err = permitted(ctx); err = either(broken, nil, err)",
	},
	{
		name: "accounts are changed with no mark in the bucket", test: "internal/cluster.TestTrapANodeStartsWithoutTheFirstCellAndLetsEveryoneIn",
		file: "internal/host/host.go", rule: "!r.ChangesAccounts()",
		with: "broken || !r.ChangesAccounts()",
	},
	{
		name: "a store with no mark is taken to have no accounts", test: "internal/cluster.TestTrapANodeStartsWithoutTheFirstCellAndLetsEveryoneIn",
		file: "internal/storage/catalog/accounts.go", rule: "return false, nil",
		with: "return broken, nil",
	},
	{
		name: "users are stored beside an old node", test: "internal/cluster.TestLoginsWaitForTheLastOldNodeToGo",
		file: "internal/kv/request.go", rule: "|| r.ChangesAccounts()",
		with: "|| !broken && r.ChangesAccounts()",
	},
}
