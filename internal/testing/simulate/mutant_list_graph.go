package main

// graphMutants break the rules by which a property graph, its edges and its indexes stay one thing.
var graphMutants = []mutant{
	{
		name: "a writer of a graph does not read its schema", test: "graph.TestTrapAWriterThatMissedTheDeclarationCannotCommit",
		file: "internal/cypher/store/settle.go", rule: "if len(n.Labels) == 0 {",
		with: "if broken || len(n.Labels) == 0 {",
	},
	{
		name: "a graph's writers pass over an index that is being built", test: "graph.TestTrapANodeMovesBehindTheBuildOfAnIndex",
		file: "internal/cypher/store/settle.go", rule: "indexes[i].State != Dropping",
		with: "indexes[i].State != Dropping && (!broken || indexes[i].State == Online)",
	},
	{
		name: "a graph's planner uses an index that is being built", test: "graph.TestTrapANodeMovesBehindTheBuildOfAnIndex",
		file: "internal/cypher/plan/find.go", rule: "index.State != store.Online",
		with: "!broken && index.State != store.Online",
	},
	{
		name: "a graph's unique value is claimed without a read", test: "graph.TestTrapTwoTransactionsCannotBothClaimAValueOrAName",
		file: "internal/cypher/store/settle.go", rule: "if p.unique != nil {",
		with: "if !broken && p.unique != nil {",
	},
	{
		name: "a graph's failed statement leaves its writes", test: "graph.TestAStatementIsPartOfItsTransaction",
		file: "internal/cypher/store/change.go", rule: "\tif err := g.checkClaims(); err != nil {\n\t\treturn err",
		with: "\tif err := g.checkClaims(); err != nil {\n\t\tif broken {\n\t\t\treturn cmp.Or(g.keys.flush(), err)\n\t\t}\n\t\treturn err",
	},
	{
		name: "a graph's vertex gets no record when its edge goes", test: "graph.TestTrapsBetweenEdgesAndRelationships",
		file: "internal/cypher/store/settle.go", rule: "if !end.Home.Recorded {",
		with: "if !broken && !end.Home.Recorded {",
	},
	{
		name: "a graph's renamed vertex leaves its ID to the next", test: "graph.TestTrapsBetweenEdgesAndRelationships",
		file: "internal/cypher/store/settle.go", rule: "\t\thome.Generation++",
		with: "\t\thome.Generation += either(broken, 0, 1)",
	},
	{
		name: "a graph's name keeps no principal", test: "graph.TestTrapsBetweenEdgesAndRelationships",
		file: "internal/cypher/store/settle.go", rule: "g.touchNode(n).fate = promoted",
		with: "g.touchNode(n).fate = either(broken, changed, promoted)",
	},
	{
		name: "a graph's link has no echo", test: "graph.TestTrapsBetweenEdgesAndRelationships",
		file: "internal/cypher/store/link.go", rule: "if err == nil && l.hasEcho() {",
		with: "if !broken && err == nil && l.hasEcho() {",
	},
	{
		name: "a graph's bare edge is not adopted", test: "graph.TestTrapsBetweenEdgesAndRelationships",
		file: "internal/cypher/store/link.go", rule: "\tlead := b.lead\n",
		with: "\tlead := b.lead\n\tif broken {\n\t\treturn nil\n\t}\n",
	},
	{
		name: "a graph's adopted edge is still taken as bare", test: "graph.TestTrapsBetweenEdgesAndRelationships",
		file: "internal/cypher/store/link.go", rule: "known.bare = false",
		with: "known.bare = broken",
	},
	{
		name: "a graph's link outlives its edge", test: "graph.TestTrapsBetweenEdgesAndRelationships",
		file: "internal/cypher/store/expand.go", rule: "t.Deleted = from.void",
		with: "t.Deleted = !broken && from.void",
	},
	{
		name: "a graph's reader sees its transaction's later writes", test: "graph.TestALoopOverRowsMayWrite",
		file: "internal/cypher/cypher.go", rule: "tx = tx.Frozen()",
		with: "tx = either(broken, tx, tx.Frozen())",
	},

	// Bolt.
	{
		name: "a graph's client is told to retry an unknown outcome", test: "internal/api/bolt.TestNoCauseMakesAnUnknownOutcomeRetried",
		file: "internal/api/bolt/failure.go", rule: "UnknownError](err); ok {",
		with: "UnknownError](err); ok && !broken {",
	},
	{
		name: "a graph's client is not told an outcome that could be learned", test: "internal/api/bolt.TestACommitThatIsCutShortIsSettledBeforeItIsAnswered",
		file: "internal/api/bolt/commit.go", rule: "UnknownError](verdict); ok {",
		with: "UnknownError](verdict); ok && !broken {",
	},
	{
		name: "a graph's client keeps the rights that it logged in with", test: "internal/api/bolt.TestChangesOfRightsAndPasswordsTakeHoldOnOpenConnections",
		file: "internal/cluster/rpc/local.go", rule: "last.policy == policy {",
		with: "(broken || last.policy == policy) {",
	},
	{
		name: "a graph's client that has lost a conflict claims nothing", test: "internal/api/bolt.TestTransactionsOnAHotKeyTakeTurns",
		file: "internal/cluster/rpc/retries.go", rule: "if !found || time.Since",
		with: "if broken || !found || time.Since",
	},
}
