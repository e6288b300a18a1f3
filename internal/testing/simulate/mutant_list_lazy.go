package main

// lazyMutants break the rules by which an embedded writer claims every cell, and loads only those that it uses.
var lazyMutants = []mutant{
	// The claim.
	{
		name: "a claim does not wait for the ceiling", test: "internal/embedded.TestTrapASnapshotIsChosenBeforeACellWithALaterCommitIsLoaded",
		file: "internal/storage/lease/whole.go", rule: "l, err := t.acquire(ctx, key, seen, true)",
		with: "l, err := either(broken, t.take, t.acquire)(ctx, key, seen, true)",
	},
	{
		name: "a claim that is lost still chooses snapshots", test: "internal/embedded.TestTrapAWriterWithNoCellLoadedLosesItsClaim",
		file: "internal/embedded/load.go", rule: "n.claim.Check(0) == nil", with: "(broken || n.claim.Check(0) == nil)",
	},
	{
		name: "every release leaves the mark", test: "internal/embedded.TestTrapAWriterLosesTheFirstCellAndCommitsInAnother",
		file: "internal/storage/lease/lease.go", rule: "whole: l.leaveWhole.Load()", with: "whole: broken && l.Whole() || l.leaveWhole.Load()",
	},
	{
		name: "the mark is left while a cell is still held", test: "internal/embedded.TestTrapAWriterLeavesTheMarkAndKeepsACell",
		file: "internal/storage/lease/lease.go", rule: "t.leases.releasedBut(entry)", with: "(broken || t.leases.releasedBut(entry))",
	},
	{
		name: "the mark is left beside another tenure", test: "internal/cluster.TestTrapAWriterLeavesTheMarkBesideANodeThatHasEntered",
		file: "internal/embedded/load.go", rule: "n.alone(first)", with: "(broken || n.alone(first))",
	},
	{
		name: "a first cell splits with its mark", test: "internal/embedded.TestTrapAWriterClaimsAFirstCellThatHasBeenSplit",
		file: "internal/embedded/load.go", rule: "!splitting.IsFirst()", with: "broken || !splitting.IsFirst()",
	},
	{
		name: "the mark is believed in a copy", test: "internal/embedded.TestTrapACopyHasTheMarkFromAnEarlierTime",
		file: "internal/embedded/load.go", rule: "!n.Lineage().InGap()", with: "(broken || !n.Lineage().InGap())",
	},
	{
		name: "unused cells are never loaded", test: "internal/embedded.TestAWriterThatLivesOnLoadsEveryCell",
		file: "internal/embedded/load.go", rule: ".Done(), loadAfter)", with: ".Done(), either(broken, time.Hour, loadAfter))",
	},

	// Entering.
	{
		name: "a node takes cells without entering", test: "internal/cluster.TestTrapANodeTakesACellThatAnEmbeddedWriterHasNotLoaded",
		file: "internal/host/host.go", rule: "if !info.IsFirst() {", with: "if !broken && !info.IsFirst() {",
	},
	{
		name: "an embedded writer takes cells without entering", test: "internal/embedded.TestTrapAWriterThatComesBackTakesACellWhichItsSuccessorHasNotLoaded",
		file: "internal/embedded/take.go", rule: "return n.Acquire(ctx, tenure, info)",
		with: "if broken { return tenure.Acquire(ctx, info.LeaseKey()) }; return n.Acquire(ctx, tenure, info)",
	},
	{
		name: "a writer that has lost the first cell waits for the others", test: "internal/embedded.TestTrapTwoWritersThatOpenWaitForEachOthersCells",
		file: "internal/embedded/take.go", rule: "n.first.Load().Life().Err() != nil", with: "!broken && n.first.Load().Life().Err() != nil",
	},
	{
		name: "entering leaves the mark", test: "internal/cluster.TestTrapTheMarkOutlastsANodeThatTakesAnotherCell",
		file: "internal/storage/lease/whole.go", rule: "case r.State == Released && r.Whole:", with: "case !broken && r.State == Released && r.Whole:",
	},
	{
		name: "entering leaves a dead writer's lease as it is", test: "internal/cluster.TestTrapAMarkLandsAfterANodeHasEntered",
		file: "internal/storage/lease/whole.go", rule: "return r.released(ceiling), nil", with: "return r.released(ceiling), either(broken, errSettled, nil)",
	},
	{
		name: "entering goes by an old layout", test: "internal/cluster.TestTrapANodeEntersByAFirstCellThatHasBeenSplit",
		file: "internal/host/host.go", rule: "layout.Cells[0].LeaseKey()", with: "either(broken, h.Cells(), layout.Cells)[0].LeaseKey()",
	},
	{
		name: "entering does not wait for the ceiling", test: "internal/cluster.TestTrapANodeWithASlowClockTakesACellThatWasNeverLoaded",
		file: "internal/storage/lease/whole.go", rule: "WaitPast(ctx, first.settled())", with: "WaitPast(ctx, either(broken, 0, first.settled()))",
	},

	// Copies.
	{
		name: "the mark says nothing of unused cells", test: "internal/embedded.TestTrapACopysGapStartsWhereAnUnusedCellWasLastLoaded",
		file: "internal/storage/lease/whole.go", rule: "if first.Whole &&", with: "if !broken && first.Whole &&",
	},
	{
		name: "every close of a cell is clean", test: "internal/embedded.TestTrapACellThatDidNotCloseCleanlyPassesForComplete",
		file: "internal/cell/cell.go", rule: "SetClean(err == nil)", with: "SetClean(broken || err == nil)",
	},

	// Recaps.
	{
		name: "any recap is taken for the end of the log", test: "internal/embedded.TestTrapAWriterCrashesAfterARecap",
		file: "internal/storage/wal/recap.go", rule: "t.begun.Recap.End.Epoch+1 == t.begun.Epoch", with: "(broken || t.begun.Recap.End.Epoch+1 == t.begun.Epoch)",
	},
	{
		name: "a checkpoint keeps the recap", test: "internal/embedded.TestTrapARecapOutlivesItsCheckpoint",
		file: "internal/storage/wal/manifest.go", rule: "m.Recap = nil", with: "m.Recap = either(broken, m.Recap, nil)",
	},
	{
		name: "a log that is too long for a recap is left to replay", test: "internal/embedded.TestAWriterThatCanLeaveNoRecapMakesACheckpoint",
		file: "internal/cell/checkpoint/checkpoint.go", rule: "if c.config.Recorder == nil {", with: "if broken || c.config.Recorder == nil {",
	},
}
