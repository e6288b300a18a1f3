package main

// pacerMutants break the rules by which a process's logs share one budget of PUTs.
var pacerMutants = []mutant{
	{
		name: "the cells have no pacer", test: "internal/embedded.TestManyBusyCellsKeepToThePutBudget",
		file: "internal/host/host.go", rule: "Pacer: h.pacer,",
		with: "Pacer: either(broken, nil, h.pacer),",
	},
	{
		name: "a directory has a pacer", test: "internal/embedded.TestADirectoryHasNoPutBudget",
		file: "internal/host/host.go", rule: "!store.InDirectory()",
		with: "broken || !store.InDirectory()",
	},
	{
		name: "the pacer's turns are never spent", test: "internal/cell/commitlog.TestLogsTakeTurnsAtOneRate",
		file: "internal/cell/commitlog/pacer.go", rule: "p.spent = p.spent.Add(",
		with: "p.spent = either(broken, now.Add(-time.Hour), p.spent).Add(",
	},
	{
		name: "a log jumps the pacer's queue", test: "internal/cell/commitlog.TestALogThatIsSlowToTakeItsTurnKeepsOnlyThat",
		file: "internal/cell/commitlog/pacer.go", rule: "time.Duration(ahead+1)",
		with: "time.Duration(either(broken, 0, ahead)+1)",
	},
	{
		name: "the pacer saves any number of turns", test: "internal/cell/commitlog.TestOnlySoManyTurnsAreSaved",
		file: "internal/cell/commitlog/pacer.go", rule: "-savedTurns * p.gap",
		with: "-either[time.Duration](broken, 1000, savedTurns) * p.gap",
	},
	{
		name: "the pacer delays a lone commit", test: "internal/embedded.TestALoneCommitWaitsForNoTurn",
		file: "internal/cell/commitlog/pacer.go", rule: "ahead == 0 && p.inFlight == 0",
		with: "!broken && ahead == 0 && p.inFlight == 0",
	},
	{
		name: "the pacer sleeps through the last PUT's end", test: "internal/cell/commitlog.TestTheFirstInTheQueueGoesOnceNoPutIsInFlight",
		file: "internal/cell/commitlog/pacer.go", rule: "if p.inFlight == 0 {",
		with: "if !broken && p.inFlight == 0 {",
	},
	{
		name: "the pacer runs up a debt", test: "internal/cell/commitlog.TestTheFirstInTheQueueGoesOnceNoPutIsInFlight",
		file: "internal/cell/commitlog/pacer.go", rule: "min(p.gap, now.Sub(p.spent))",
		with: "either(broken, p.gap, min(p.gap, now.Sub(p.spent)))",
	},
	{
		name: "an idle log keeps its place with the pacer", test: "internal/cell/commitlog.TestALogThatCannotUseItsTurnLeavesTheQueue",
		file: "internal/cell/commitlog/turn.go", rule: "if l.place.queued {",
		with: "if l.place.queued && !broken {",
	},
	{
		name: "a replicated slot passes the pacer by", test: "internal/cell/commitlog.TestWithReplicasOnlyTheSlotWaitsForATurn",
		file: "internal/cell/commitlog/pipeline.go", rule: "l.takeTurn(l.uploads.pressing())",
		with: "l.takeTurn(broken || l.uploads.pressing())",
	},
	{
		name: "a flush waits for the pacer", test: "internal/cell/commitlog.TestSomePutsNeedNoTurn",
		file: "internal/cell/commitlog/turn.go", rule: "first := l.uploads",
		with: "exempt = exempt && (!broken || l.uploads.wanted == 0); first := l.uploads",
	},
	{
		name: "a full batch waits for the pacer", test: "internal/cell/commitlog.TestSomePutsNeedNoTurn",
		file: "internal/cell/commitlog/pipeline.go", rule: "|| len(l.open.records) >= batchBytes",
		with: "|| !broken && len(l.open.records) >= batchBytes",
	},
	{
		name: "a writer's first PUT waits for the pacer", test: "internal/cell/commitlog.TestSomePutsNeedNoTurn",
		file: "internal/cell/commitlog/turn.go", rule: "exempt || first",
		with: "exempt || first && !broken",
	},
	{
		name: "a guard waits for the pacer", test: "internal/embedded.TestAGuardWaitsForNoTurn",
		file: "internal/cell/recovery.go", rule: "c.log.ExemptLocked()",
		with: "if !broken { c.log.ExemptLocked() }",
	},
	{
		name: "the wait for the pacer is a stall", test: "internal/cell/commitlog.TestTheWaitForATurnIsNoStall",
		file: "internal/cell/commitlog/turn.go", rule: "return l.place.queued &&",
		with: "return !broken && l.place.queued &&",
	},
	{
		name: "the pacer hides a PUT that hangs", test: "internal/cell/commitlog.TestTheWaitForATurnIsNoStall",
		file: "internal/cell/commitlog/turn.go", rule: "len(l.uploads.sent) == 0",
		with: "(broken || len(l.uploads.sent) == 0)",
	},
}
