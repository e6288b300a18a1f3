package machine

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
)

func decisionAt(revision hlc.Timestamp) kernel.Decision {
	if revision == 0 {
		return kernel.Decision{Outcome: kernel.Aborted}
	}
	return kernel.Decision{Outcome: kernel.Committed, Revision: int64(revision)}
}

// decided returns the decision that was logged for id, or the zero Decision if none was. stored is what the LSM has.
//
// Below the horizon, the lack of a decision proves nothing. To call that an abort would tell a client that
// a transaction failed which had committed: see TestBelowTheHorizonTheAnswerIsTooOldAndNeverAborted.
func (s *State) decided(id kernel.ID, stored kernel.Decision) kernel.Decision {
	if commit := s.undelivered[id]; commit != nil {
		return decisionAt(commit.at)
	}
	if stored.Outcome == 0 && hlc.Timestamp(id.Minted) < s.horizon.Decisions {
		return kernel.Decision{Outcome: kernel.Forgotten}
	}
	return stored
}

// decided is State.decided with the records that the LSM lacks. stored was read under a bookmark that is still held.
func (m *Machine) decided(id kernel.ID, stored kernel.Decision) kernel.Decision {
	if decision, ok := m.recent.decisions[id]; ok {
		return decision
	}
	return m.state.decided(id, stored)
}

// orGuarded takes a guard for the abort of all that its coordinator's earlier epochs left undecided, since none of it can commit.
func (s *State) orGuarded(id kernel.ID, logged kernel.Decision) kernel.Decision {
	if logged.Outcome == 0 && s.guarded(id) {
		return kernel.Decision{Outcome: kernel.Aborted}
	}
	return logged
}

// Decision returns what the log so far says of a transaction whose home is this cell, or the zero
// Decision if it can still go either way. stored is what the LSM has, which lacks no record.
func (s *State) Decision(id kernel.ID, stored kernel.Decision) kernel.Decision {
	return s.orGuarded(id, s.decided(id, stored))
}

// Resolve returns the decision of a transaction whose home is this cell. stored was read under a bookmark that is still held.
//
// Where there is none it returns an abort, with the record that makes it so. Without the record a late commit could follow,
// after the stages were discarded: see TestAStageThatWaitsTooLongAsksItsHomeAndTheFirstDecisionStands.
func (m *Machine) Resolve(id kernel.ID, stored kernel.Decision) (kernel.Decision, *Record) {
	if decision := m.state.orGuarded(id, m.decided(id, stored)); decision.Outcome != 0 {
		return decision, nil
	}
	return kernel.Decision{Outcome: kernel.Aborted}, &Record{kind: abortRecord, id: id}
}

// Delivered returns the record, if any, which notes that participants have applied a commit.
//
// The note counts only if they are the participants that the log has. Two coordinators may work on one
// commit, and one that has not heard of the home's split leaves out the sibling. If it were believed, the
// decision would be forgotten while the sibling still needs it: see TestTrapAStaleCoordinatorMarksACommitDelivered.
func (m *Machine) Delivered(id kernel.ID, participants []string) *Record {
	commit := m.state.undelivered[id]
	if commit == nil || !slices.Equal(commit.participants, participants) {
		return nil
	}
	return &Record{kind: deliveredRecord, id: id}
}

// Guard returns the record, if one is needed, that refuses new stages and commits from a coordinator's epochs below epoch.
// Without it, a coordinator that was taken for dead could commit what its successor has already
// cleared away: see TestTrapAZombieCoordinatorIsRefusedAlsoAfterReplay.
func (m *Machine) Guard(coordinator string, epoch uint32) *Record {
	if epoch <= m.state.guards[coordinator] {
		return nil
	}
	return &Record{kind: guardRecord, id: kernel.ID{Coordinator: coordinator, Epoch: epoch}}
}

// Guard returns the lowest epoch of a coordinator that the cell lets in.
func (s *State) Guard(coordinator string) uint32 { return s.guards[coordinator] }

// guarded reports whether id's coordinator has been replaced.
func (s *State) guarded(id kernel.ID) bool { return id.Epoch < s.guards[id.Coordinator] }

func (m *Machine) guardError(id kernel.ID) error {
	return fmt.Errorf("%w: cell %d guards against %q below epoch %d, and this is epoch %d",
		kv.ErrGuarded, m.cell, id.Coordinator, m.state.guards[id.Coordinator], id.Epoch)
}

// Unfinished is a transaction that a cell has not seen to its end.
type Unfinished struct {
	ID kernel.ID
	// At is the stage's prepare timestamp, or the commit's revision.
	At hlc.Timestamp
	// Participants is set for a commit that this cell decided, and nil for a stage that it holds.
	Participants []string
}

// Staged returns the stages that the cell holds.
func (s *State) Staged() (all []Unfinished) {
	for id, staged := range s.stages {
		all = append(all, Unfinished{ID: id, At: staged.record.at})
	}
	return all
}

// HasStage reports whether the cell holds a stage of id.
func (s *State) HasStage(id kernel.ID) bool { return s.stages[id] != nil }

// StagedWrites yields each stage's prepare timestamp, with a function that tells the keys which it writes.
func (s *State) StagedWrites(yield func(hlc.Timestamp, func(key []byte) bool) bool) {
	for _, staged := range s.stages {
		writes := func(key []byte) bool {
			appends := func(a kv.Append) bool { return a.Makes(key) }
			return staged.lock.writes.Touches(span.Point(key)) || slices.ContainsFunc(staged.record.appends, appends)
		}
		if !yield(staged.record.at, writes) {
			return
		}
	}
}

// Undelivered yields the commits that this cell has decided, and that some participant may not have applied.
func (s *State) Undelivered(yield func(Unfinished) bool) {
	for id, commit := range s.undelivered {
		if !yield(Unfinished{ID: id, At: commit.at, Participants: commit.participants}) {
			return
		}
	}
}

// IsStaged reports whether the cell holds a stage of a transaction.
func (s *State) IsStaged(id kernel.ID) bool { return s.stages[id] != nil }

// Overdue returns the stages and undelivered commits that nobody else may be seeing to:
// those from before a time, and those whose coordinator has been replaced.
func (s *State) Overdue(before hlc.Timestamp, withCommits bool) []Unfinished {
	all := s.Staged()
	if withCommits {
		all = slices.AppendSeq(all, s.Undelivered)
	}
	return slices.DeleteFunc(all, func(u Unfinished) bool { return u.At >= before && !s.guarded(u.ID) })
}

// AppliedHomes yields each home that has had a commit applied here, with the highest revision.
func (s *State) AppliedHomes() iter.Seq2[string, hlc.Timestamp] { return maps.All(s.applied) }
