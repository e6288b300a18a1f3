package main

// costMutants break the rules of the shortcuts that keep a request's cost to its job.
var costMutants = []mutant{
	{
		name: "a write leaves its key in a vacancy", test: "internal/cell/machine.TestAWriteEndsAVacancy",
		file: "internal/cell/machine/recent.go", rule: "w.vacancies.occupy(change.Key)", with: "if !broken { w.vacancies.occupy(change.Key) }",
	},
	{
		name: "a vacancy has the writes that its scan missed", test: "internal/cell/machine.TestAVacancyLeavesOutWhatItsScanMissed",
		file: "internal/cell/machine/vacancies.go", rule: "all.occupy(write.Key)", with: "if !broken { all.occupy(write.Key) }",
	},
	{
		name: "a vacancy has the missed writes that are older than it", test: "internal/cell.TestTrapAStageIsAppliedInAVacancyThatAScanIsEnlarging",
		file: "internal/cell/machine/vacancies.go", rule: "func(write *recentWrite) bool {",
		with: "func(write *recentWrite) bool { if broken && write.Revision <= found.Since { return true }",
	},
	{
		name: "a host does not hear that a cell has stopped", test: "internal/embedded.TestTrapASnapshotIsChosenWhileAStoppedCellIsBeingReleased",
		file: "internal/host/host.go", rule: "OnStop: h.NoteChange", with: "OnStop: either(broken, func() {}, h.NoteChange)",
	},
	{
		name: "a vacancy counts at an older snapshot", test: "internal/storage/mvcc.TestAnOlderSnapshotSeesIntoAVacancy",
		file: "internal/storage/mvcc/vacancy.go", rule: "k.next.Since <= k.at", with: "broken || k.next.Since <= k.at",
	},
	{
		name: "a vacancy takes in a key that has a later version", test: "internal/storage/mvcc.TestAnOlderSnapshotSeesIntoAVacancy",
		file: "internal/storage/mvcc/scan.go", rule: "\ts.survey.end()\n\treturn s.nextKey(), nil",
		with: "if !broken || item.Live() { s.survey.end() }\nreturn s.nextKey(), nil",
	},
	{
		name: "history by key repeats what the index has given", test: "internal/storage/mvcc.TestHistoryByKeyAndByIndexAgreeWithAList",
		file: "internal/storage/mvcc/history.go", rule: "w.compare(entry) < 0", with: "!broken && w.compare(entry) < 0",
	},
	{
		name: "a sweep leaves the parts of a large value", test: "internal/storage/mvcc.TestASweepAndARewindLeaveOnlyWhatIsLiveInEitherForm",
		file: "internal/storage/mvcc/write.go", rule: "size > maxInline", with: "!broken && size > maxInline",
	},
	{
		name: "values are stored apart in format 1", test: "internal/cluster.TestLargeValuesStayWholeWhileTheStoreHasFormat1",
		file: "internal/storage/mvcc/write.go", rule: "format1 || len", with: "!broken && format1 || len",
	},
	{
		name: "a node confirms for a cell that has stopped", test: "internal/cluster.TestANodeConfirmsForNoCellThatHasStopped",
		file: "internal/cell/service/service.go", rule: "s.onHalt()", with: "if !broken { s.onHalt() }",
	},
	{
		name: "a node confirms for its cells with no lease", test: "internal/cluster.TestANodeConfirmsForNoCellPastItsLease",
		file: "internal/cluster/commitwait/confirm.go", rule: "h.authority.Check(t) != nil", with: "!broken && h.authority.Check(t) != nil",
	},
	{
		name: "a cell with a stage is quiet", test: "internal/cell/machine.TestWhenACellIsQuiet",
		file: "internal/cell/machine/read.go", rule: "return m.PlanRead(", with: "return broken || m.PlanRead(",
	},
	{
		name: "a cell that has been written to is quiet", test: "internal/cell/machine.TestWhenACellIsQuiet",
		file: "internal/cell/machine/read.go", rule: "m.written > after", with: "!broken && m.written > after",
	},
	{
		name: "a key is remembered past its revision", test: "internal/api/etcdapi.TestAKeyIsFetchedOnceAtEachRevision",
		file: "internal/api/etcdapi/memo.go", rule: "m.revision == at", with: "(broken || m.revision == at)",
	},
}
