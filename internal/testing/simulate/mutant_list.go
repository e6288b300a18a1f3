package main

import "slices"

// mutants are the product with one rule broken. In each, the variable "broken" is true while that mutant is on.
var mutants = slices.Concat(dataMutants, failoverMutants, bucketMutants, loadMutants, pacerMutants, costMutants, applicationMutants, lazyMutants, loginMutants, graphMutants,
	busyKeyMutants, dialectMutants, copyMutants)

// dataMutants break the rules that keep commits whole and in order.
var dataMutants = []mutant{
	// Who may write.
	{
		name: "seals are collected", test: "internal/embedded.TestTrapCollectingASealRevivesTheZombie",
		file: "internal/storage/wal/log.go", rule: "entry.Size > sealSize", with: "(broken || entry.Size > sealSize)",
	},
	{
		name: "a successor does not wait for the ceiling", test: "internal/embedded.TestTrapSuccessorWithASlowClockCommitsBelowAServedSnapshot",
		file: "internal/storage/lease/lease.go", rule: "WaitPast(ctx, l.floor)", with: "WaitPast(ctx, either(broken, 0, l.floor))",
	},
	{
		name: "memory answers a read outside the window", test: "internal/embedded.TestAWriterServesNothingOutsideItsWindow",
		file: "internal/cell/sequencer.go", rule: "if err := s.service.Check(at); err != nil {", with: "if err := s.service.Check(at); err != nil && !broken {",
	},
	{
		name: "the window is not checked after a read", test: "internal/cell.TestAReadIsCheckedAgainWhenItIsDone",
		file: "internal/cell/sequencer.go", rule: "s.service.Check(newest); err != nil", with: "s.service.Check(newest); err != nil && !broken",
	},
	{
		name: "an embedded writer does not yield", test: "internal/cluster.TestTrapAnEmbeddedWriterAndANodeEachKeepSomeCells",
		file: "internal/embedded/yield.go", rule: `ok && held.Address != ""`, with: `!broken && ok && held.Address != ""`,
	},
	{
		name: "an embedded writer does not yield to replicas", test: "internal/cluster.TestTrapAnEmbeddedWriterKeepsOutTheNodesThatHaveACellsTail",
		file: "internal/embedded/yield.go", rule: "|| errors.Is(err, replica.ErrTailMissing)", with: "|| !broken && errors.Is(err, replica.ErrTailMissing)",
	},
	{
		name: "an embedded writer yields after a loss is accepted", test: "internal/cluster.TestAnEmbeddedWriterComesBackOnceALossIsAccepted",
		file: "internal/embedded/yield.go", rule: "!manifest.View.LossAccepted", with: "(broken || !manifest.View.LossAccepted)",
	},
	{
		name: "a pack is never synced", test: "internal/bucket/dir.TestWhatIsAcknowledgedOutlastsAPowerCut",
		file: "internal/bucket/dir/packs.go", rule: "p.file.SyncData()", with: "either(broken, func() error { return nil }, p.file.SyncData)()",
	},

	// Transactions.
	{
		name: "range reads miss writes in flight", test: "internal/cell/machine.TestConflicts",
		file: "internal/cell/machine/judge.go", rule: "a.conflict = m.recent.changedSince(a.Reads[i], a.Snapshot)",
		with: "if !broken || a.Reads[i].IsPoint() { a.conflict = m.recent.changedSince(a.Reads[i], a.Snapshot) }",
	},
	{
		name: "a stage does not lock what it reads", test: "internal/embedded.TestABlindWriteWaitsForTheLocksOnWhatAStageReads",
		file: "internal/cell/machine/state.go", rule: "footprint(r.reads,", with: "footprint(either(broken, nil, r.reads),",
	},
	{
		name: "a hot key outlives its version", test: "internal/cell/machine.TestReads",
		file: "internal/cell/machine/recent.go", rule: "w.hot.items.Remove(key)", with: "if !broken { w.hot.items.Remove(key) }",
	},
	{
		name: "a participant aborts by itself", test: "internal/embedded.TestAStageIsKeptWhileItsHomeIsOutOfReach",
		file: "internal/kernel/domain.go", rule: `return fmt.Errorf("ask the decision log about %s: %w", id, err)`,
		with: `if !broken { return fmt.Errorf("ask the decision log about %s: %w", id, err) }; decision = Decision{Outcome: Aborted}`,
	},
	{
		name: "a commit is delivered though an apply has failed", test: "txn.TestAFailedConfirmIsCommittedAndDeliveredLater",
		file: "internal/kernel/domain.go", rule: "err != nil || decision.Outcome != Committed", with: "err != nil && !broken || decision.Outcome != Committed",
	},
	{
		name: "a coordinator passes its guard", test: "internal/embedded.TestTrapAZombieCoordinatorIsRefusedAlsoAfterReplay",
		file: "internal/cell/machine/judge.go", rule: "if m.state.guarded(a.ID) {", with: "if !broken && m.state.guarded(a.ID) {",
	},
	{
		name: "a commit is delivered on any coordinator's word", test: "internal/cluster.TestTrapAStaleCoordinatorMarksACommitDelivered",
		file: "internal/cell/machine/decision.go", rule: "!slices.Equal(commit.participants, participants)",
		with: "!broken && !slices.Equal(commit.participants, participants)",
	},
	{
		name: "no commit wait", test: "internal/cluster.TestTrapANodeThatHasHandedACellOverStillAnswers",
		file: "internal/cluster/database.go", rule: "err = m.commitWait.Wait(context.WithoutCancel(ctx), revision)",
		with: "if !broken { err = m.commitWait.Wait(context.WithoutCancel(ctx), revision) }",
	},
	{
		name: "a renewal of an etcd lease is not counted", test: "internal/api/etcdapi.TestALeaseIsRenewedAndEndsAfterTheFirstCellHasSplit",
		file: "internal/expiry/deadlines.go", rule: "if renew {", with: "if renew && !broken {",
	},

	// Splits and collection.
	{
		name: "a child lacks its parent's decisions", test: "internal/embedded.TestAChildOfTheHomeKeepsItsDecision",
		file: "internal/cell/machine/inherit.go", rule: "err := mvcc.Confine(batch, keys)",
		with: `err := mvcc.Confine(batch, keys)
			if broken {
				err = errors.Join(err, batch.DeleteRange([]byte{decisionSpace}, []byte{decisionSpace + 1}, nil))
				clear(s.undelivered)
			}`,
	},
	{
		name: "a child lacks its parent's locks", test: "internal/cell/machine.TestWhatAChildInherits",
		file: "internal/cell/machine/inherit.go", rule: "r.reads = r.reads.Clip(keys)", with: "r.reads = either(broken, nil, r.reads.Clip(keys))",
	},
	{
		name: "a child starts below a snapshot that was served", test: "internal/embedded.TestTrapAChildCommitsBelowASnapshotThatItsParentServed",
		file: "internal/cell/checkpoint/split.go", rule: "now := c.config.Clock.Physical()",
		with: `now := c.config.Clock.Physical()
			if broken {
				_ = c.config.LSM.Use(func(db *pebble.DB) error {
					state, _, err := machine.LoadState(mvcc.Rows{DB: db})
					if err == nil {
						split.Ceiling = state.Clock()
					}
					return err
				})
			}`,
		imports: []string{"github.com/cockroachdb/pebble/v2", internal + "cell/machine"},
	},
	{
		name: "inherited tables are collected", test: "internal/embedded.TestASplitCopiesNoDataAndItsParentIsCollectedOnceNoChildNeedsIt",
		file: "internal/storage/garbage/garbage.go", rule: "epoch >= m.Epoch || live.tables[entry.Key]",
		with: "epoch >= m.Epoch || either(broken, m.Replay != wal.End, live.tables[entry.Key])",
	},
	{
		name: "a collector reads the pins first", test: "internal/tools/clone.TestTrapACollectorMissesAPinThatIsWrittenWhileItRuns",
		file: "internal/storage/garbage/garbage.go", rule: "func mark(ctx context.Context, c bucket.Client) (marks, error) {",
		with: `func mark(ctx context.Context, c bucket.Client) (marks, error) {
			if !broken {
				return markInOrder(ctx, c)
			}
			live := marks{manifests: map[uint64]wal.Manifest{}, tables: map[string]bool{}}
			pinned, pinErr := catalog.Pinned(ctx, c)
			maps.Copy(live.tables, pinned)
			layout, err := catalog.ReadLayout(ctx, c)
			for i := 0; i < len(layout.Cells) && err == nil; i++ {
				var claim Claim
				claim, err = readClaim(ctx, c, layout.Cells[i])
				live.manifests[layout.Cells[i].ID] = claim.Manifest
				maps.Copy(live.tables, claim.Kept)
			}
			return live, cmp.Or(pinErr, err)
		}

		func markInOrder(ctx context.Context, c bucket.Client) (marks, error) {`,
	},
	{
		name: "a collector finishes one split at a try", test: "internal/tools/clone.TestTrapEachUnfinishedSplitUsesUpATry",
		file: "internal/storage/garbage/garbage.go", rule: "case errors.Is(err, wal.ErrCollected):", with: "case !broken && errors.Is(err, wal.ErrCollected):",
	},

	// Replicas.
	{
		name: "a backup acknowledges before it syncs", test: "internal/cluster.TestTrapABackupAcknowledgesWhatItHasNotSynced",
		file: "internal/replica/backup.go", rule: "change.batches = toTail(order.GetBatches())",
		with: `change.batches = toTail(order.GetBatches())
			if broken {
				_, err := n.disk.write(cell, change)
				return nil, err
			}`,
	},
	{
		name: "a recovery quorum misses a write quorum", test: "internal/cluster.TestTrapAnEmptiedDiskCountsForNothing",
		file: "internal/storage/wal/view.go", rule: "len(v.Members) - v.WriteQuorum + 1",
		with: "max(1, len(v.Members)-v.WriteQuorum+either(broken, 0, 1))",
	},
	{
		name: "a backup accepts an old view", test: "internal/replica.TestAShareTakesOnlyWhatContinuesItsView",
		file: "internal/replica/state.go", rule: "next := *s\n",
		with: `if broken && !change.sealed && (change.view.Compare(s.view) < 0 || change.view == s.view && s.sealed) {
				return nil
			}
			next := *s
		`,
	},
	{
		name: "a view is left before the bucket has its tail", test: "internal/cluster.TestTrapChangingTheViewLosesWhatOnlyTheOldMembersHold",
		file: "internal/replica/primary.go", rule: "p.life, p.end = context.WithCancel(n.life)",
		with: "p.life, p.end = context.WithCancel(n.life); if broken { p.Flush = func(context.Context) error { return nil } }",
	},
	{
		name: "a cell reports its tail as stored", test: "internal/cell/commitlog.TestTheLogIsCompleteOnlyBelowWhatTheBucketLacks",
		file: "internal/cell/commitlog/upload.go", rule: "complete = min(complete, oldest.first-1)",
		with: "if !broken { complete = min(complete, oldest.first-1) }",
	},

	// Readers and copies.
	{
		name: "a reader takes the bucket for whole", test: "internal/cluster.TestTrapTheBucketHasPartOfACommit",
		file: "internal/reader/moment.go", rule: "min(s.at, whole, r.logs.reported())",
		with: "either(broken, s.at, min(s.at, whole, r.logs.reported()))",
	},
	{
		name: "a copy takes a cell that lags for an idle one", test: "internal/tools/clone.TestTrapACopyLacksAnEarlierCommit",
		file: "internal/reader/whole.go", rule: "if f.Reported() {", with: "if !broken && f.Reported() {",
	},
	{
		name: "a copy reads on once it has its moment", test: "internal/tools/clone.TestTrapACopyIsTorn",
		file: "internal/reader/reader.go", rule: "exact: at != kv.Now, lasting: true})",
		with: `exact: at != kv.Now, lasting: !broken})
			open := func(f *follower.Follower) bool {
				return slices.ContainsFunc(f.Staged(), func(u machine.Unfinished) bool { return u.At < revision })
			}
			for i := 0; broken && err == nil && i < 6 && slices.ContainsFunc(r.logs.followers, open); i++ {
				if err = wait.Sleep(ctx, lagPoll); err == nil {
					_, err = r.logs.pass(ctx, false)
				}
			}
			if broken && err == nil {
				err = r.logs.applyStages(ctx)
			}`,
		imports: []string{internal + "cell/machine"},
	},
	{
		name: "a reader's watch starts at its list's revision", test: ".TestTrapAReaderListsAndThenWatches",
		file: "internal/reader/shown.go", rule: "if h.Keys.Contains(keys.Start) {", with: "if !broken && h.Keys.Contains(keys.Start) {",
	},
	{
		name: "a reader's history starts at its list's revision", test: ".TestTrapAReaderListsAndThenWatches",
		file: "history.go", rule: "s.Missed(tx.ctx, keys, c.after)", with: "s.Missed(tx.ctx, keys, either(broken, 0, c.after))",
	},
	{
		name: "a copy has no gap", test: ".TestTrapAWatchResumesOnACopyFromARevisionThatItLacks",
		file: "internal/kv/lineage.go", rule: "shares, new(Gap)}", with: "shares, either(broken, nil, new(Gap))}",
	},
}
