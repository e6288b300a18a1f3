package ledger

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/kernel"
)

var (
	committed = Verdict{Outcome: kernel.Committed}
	aborted   = Verdict{Outcome: kernel.Aborted}
	fenced    = Verdict{Outcome: kernel.Aborted, Fenced: true}
	forgotten = Verdict{Outcome: kernel.Forgotten}
)

type opened struct {
	*file
	t *testing.T
}

func open(t *testing.T, path string, participants ...string) opened {
	log, err := OpenFile(path, participants)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, log.Close()) })
	return opened{log.(*file), t}
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "log") }

func (o opened) id(minted int64) kernel.ID {
	id := o.Self()
	id.Minted = minted
	return id
}

func (o opened) decide(id kernel.ID, outcome kernel.Outcome, participants ...string) Verdict {
	verdict, err := o.Decide(o.t.Context(), Entry{id, outcome, participants})
	assert.NoError(o.t, err)
	return verdict
}

func (o opened) lookup(id kernel.ID) Verdict {
	verdict, err := o.Lookup(o.t.Context(), id)
	require.NoError(o.t, err)
	return verdict
}

func (o opened) entries(before int64) (all []Entry) {
	for page, err := range o.Expired(o.t.Context(), before) {
		require.NoError(o.t, err)
		all = append(all, page...)
	}
	return all
}

// image is what a crash would leave.
func (o opened) image() []byte {
	data, err := os.ReadFile(o.path)
	require.NoError(o.t, err)
	return data
}

func saved(t *testing.T, data []byte) string {
	path := newPath(t)
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func TestTheFirstDecisionStandsAndAnOldEpochIsRefusedOnEveryReplay(t *testing.T) {
	log := open(t, newPath(t), "a", "b")
	yes, no, undecided := log.id(1), log.id(2), log.id(3)
	size := len(log.image())
	log.decide(yes, kernel.Committed, "b")
	log.decide(no, kernel.Aborted)
	require.Equal(t, Verdict{Outcome: kernel.Committed, Participants: []string{"b"}}, log.decide(yes, kernel.Aborted))
	require.Equal(t, aborted, log.decide(no, kernel.Committed))
	require.Zero(t, log.lookup(undecided))
	require.Len(t, log.image(), size+2*24)

	for range 2 {
		log = open(t, saved(t, log.image()), "c", "a")
		require.Equal(t, []Entry{{yes, kernel.Committed, []string{"b"}}, {no, kernel.Aborted, nil}}, log.entries(math.MaxInt64))
		require.Equal(t, fenced, log.decide(undecided, kernel.Committed))
	}
}

// threeGroups returns a file with groups of 2, 2 and 3 records, and where they start.
func threeGroups() (data []byte, start int) {
	t := newTable(7)
	t.guard.Epoch = 1
	group := func(minted ...int64) (records []record) {
		for _, m := range minted {
			records = append(records, record{mark: Mark{1, m}, outcome: kernel.Committed})
		}
		return records
	}
	for _, r := range group(1, 2) {
		t.records.Set(r)
	}
	data, l := encodeFile(&t)
	start = len(data) - 2*recordSize
	data = l.appendGroup(data, group(3, 4))
	return l.appendGroup(data, group(5, 6, 7)), start
}

func TestATornTailIsToleratedAndOtherDamageIsReported(t *testing.T) {
	whole, start := threeGroups()
	last := start + 4*recordSize
	for at := range whole {
		data := slices.Clone(whole)
		data[at] ^= 0x40
		if read, err := decodeFile(data); at < last {
			require.Error(t, err, "byte %d is flipped", at)
		} else {
			require.NoError(t, err, "byte %d is flipped", at)
			require.Equal(t, 6, read.records.Len())
		}

		if read, err := decodeFile(whole[:at]); at < start+2*recordSize {
			require.Error(t, err, "it is cut at %d", at)
		} else {
			require.NoError(t, err, "it is cut at %d", at)
			require.Equal(t, (at-start)/recordSize, read.records.Len())
		}
	}

	other, _ := threeGroups()
	for name, tail := range map[string][]byte{"zeros": make([]byte, 100), "its own records": whole[start:], "another file's": other[last:]} {
		read, err := decodeFile(slices.Concat(whole[:last], tail))
		require.NoError(t, err, name)
		require.Equal(t, 4, read.records.Len(), name)
	}
}

func TestAFileThatIsRefusedIsLeftAsItIs(t *testing.T) {
	damaged, start := threeGroups()
	damaged[start+2*recordSize]++
	for data, want := range map[string]string{string(damaged): "record 2, at byte", "": "no whole header", "some notes\n": "may not be a decision log"} {
		path := saved(t, []byte(data))
		_, err := OpenFile(path, nil)
		require.ErrorContains(t, err, want)
		after, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, data, string(after))
	}
}

func TestAfterACloseNoDamagePassesForATornTail(t *testing.T) {
	log := open(t, newPath(t))
	log.decide(log.id(1), kernel.Committed)
	require.NoError(t, log.Close())
	data := log.image()
	_, err := decodeFile(data[:len(data)-1])
	require.ErrorContains(t, err, "was durable once")
}

func TestAMissingDirectoryIsNamedAndNotMade(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "unmounted")
	_, err := OpenFile(filepath.Join(dir, "decisions"), nil)
	require.ErrorContains(t, err, "its directory must exist")
	require.NoDirExists(t, dir)
}

func TestOneProcessHasTheFileByWhateverName(t *testing.T) {
	log, link := open(t, newPath(t)), newPath(t)
	require.NoError(t, os.Symlink(log.path, link))
	_, err := OpenFile(link, nil)
	require.ErrorContains(t, err, "in use")

	require.NoError(t, log.Close())
	require.EqualValues(t, 2, open(t, link).Self().Epoch)
}

func TestAnObserverAnswersAsTheNextStartWillAndLeavesTheFile(t *testing.T) {
	log := open(t, newPath(t))
	log.decide(log.id(1), kernel.Committed)
	_, err := ObserveFile(log.path)
	require.ErrorContains(t, err, "in use")

	path := saved(t, log.image())
	observer, err := ObserveFile(path)
	require.NoError(t, err)
	for minted, want := range map[int64]Verdict{1: committed, 2: fenced} {
		verdict, err := observer.Decide(t.Context(), Entry{ID: log.id(minted), Outcome: kernel.Aborted})
		require.NoError(t, err)
		require.Equal(t, want, verdict)
	}
	require.NoError(t, observer.Close())
	after, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, log.image(), after)
	require.Equal(t, fenced, open(t, path).lookup(log.id(2)))
}

func TestNothingIsAnsweredFromAWriteThatFailed(t *testing.T) {
	log := open(t, newPath(t))
	require.NoError(t, log.out.Close())
	require.NoError(t, os.Mkdir(log.path+".new", 0o700))
	_, err := log.Decide(t.Context(), Entry{ID: log.id(1), Outcome: kernel.Committed})
	require.Error(t, err)
	_, err = log.Decide(t.Context(), Entry{ID: log.id(1), Outcome: kernel.Aborted})
	require.Error(t, err)
	_, err = log.Lookup(t.Context(), log.id(1))
	require.Error(t, err)

	require.NoError(t, os.Remove(log.path+".new"))
	require.Equal(t, committed, log.lookup(log.id(1)))
	require.Equal(t, committed, open(t, saved(t, log.image())).lookup(log.id(1)))
}

func TestTheFileShrinksAndWhatIsForgottenCannotCommit(t *testing.T) {
	const writers, each = 1000, 40
	log := open(t, newPath(t), "a")
	var group sync.WaitGroup
	for w := range int64(writers) {
		group.Go(func() {
			for i := range int64(each) {
				log.decide(log.id(2+2*(w*each+i)), kernel.Committed, "a")
			}
		})
	}
	group.Wait()
	written, err := decodeFile(log.image())
	require.NoError(t, err)
	require.Equal(t, writers*each, written.records.Len())

	kept, old := log.id(2), log.entries(2*writers*each)
	require.NoError(t, log.Forget(t.Context(), old[1:]))
	log.decide(log.id(math.MaxInt64), kernel.Aborted)
	require.Less(t, len(log.image()), 200)
	for _, log := range []opened{log, open(t, saved(t, log.image()))} {
		require.Equal(t, kernel.Committed, log.lookup(kept).Outcome)
		require.Equal(t, forgotten, log.decide(old[1].ID, kernel.Aborted))
		require.Equal(t, forgotten, log.decide(kernel.ID{Epoch: 1, Minted: 3}, kernel.Committed))
	}
}

func TestAFullTableRefusesCommitsAndOffersItsOldest(t *testing.T) {
	full := newTable(1)
	require.NoError(t, full.start(nil))
	for i := range int64(maxRecords) {
		full.records.Load(record{mark: Mark{1, i + 1}, outcome: kernel.Aborted})
	}
	next := full.id(Mark{1, maxRecords + 1})
	_, _, err := full.decide(Entry{ID: next, Outcome: kernel.Committed})
	require.ErrorIs(t, err, ErrFull)
	for page, err := range full.expired(0) {
		require.NoError(t, err)
		require.EqualValues(t, 1, page[0].ID.Minted)
		full.forget(page)
		break
	}
	verdict, _, err := full.decide(Entry{ID: next, Outcome: kernel.Committed})
	require.NoError(t, err)
	require.Equal(t, committed, verdict)
}

func TestAnOldCopyDoesNotJudgeALaterEpoch(t *testing.T) {
	log := open(t, newPath(t))
	later := log.id(1)
	later.Epoch++
	_, err := log.Decide(t.Context(), Entry{ID: later, Outcome: kernel.Aborted})
	require.ErrorContains(t, err, "old copy")
}

func FuzzFile(f *testing.F) {
	whole, _ := threeGroups()
	f.Add(whole)
	f.Fuzz(func(t *testing.T, data []byte) {
		read, err := decodeFile(data)
		if err != nil {
			return
		}
		written, _ := encodeFile(&read)
		again, err := decodeFile(written)
		require.NoError(t, err)
		require.Equal(t, read.records.Items(), again.records.Items())
	})
}
