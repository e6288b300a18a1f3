package machine

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/wal"
)

// A stand drives a machine as a writer does, one step at a time. Its clock is a counter that starts at 100.
type stand struct {
	*Machine
	t   *testing.T
	now hlc.Timestamp
	lsm mapLSM

	open    *Effects
	records codec.Encoder // of the open batch
	slots   [][]byte      // the durable log
}

func newStand(t *testing.T) *stand {
	c := &stand{t: t, now: 100, lsm: mapLSM{}}
	c.reopen()
	return c
}

// A fate is what becomes of the records of a case's history before its question is put. A rule holds under each.
type fate struct {
	name   string
	befall func(*stand)
}

func fates() []fate {
	return []fate{
		{"in flight", func(*stand) {}},
		{"applied", (*stand).flush},
		{"in a checkpoint", func(c *stand) { c.flush(); c.reopen() }},
		{"replayed", func(c *stand) { c.flush(); c.replay() }},
	}
}

// underEachFate gives test a new stand for each fate, and the function that brings the fate about.
func underEachFate(t *testing.T, name string, test func(t *testing.T, c *stand, befall func())) {
	for _, f := range fates() {
		t.Run(name+"/"+f.name, func(t *testing.T) {
			c := newStand(t)
			test(t, c, func() { f.befall(c) })
		})
	}
}

func (c *stand) tick() hlc.Timestamp {
	c.now += 10
	return c.now
}

// flush makes the open batch durable, and applies it.
func (c *stand) flush() {
	if len(c.records) == 0 {
		return
	}
	c.slots = append(c.slots, c.records)
	rows, err := c.open.Finish(wal.Position{Epoch: 1, Slot: uint64(len(c.slots))})
	require.NoError(c.t, err)
	c.lsm.apply(c.t, rows)
	c.Applied(c.open)
	c.open, c.records = new(Effects), nil
}

// reopen starts another writer on what the LSM has.
func (c *stand) reopen() {
	state, _, err := LoadState(c.lsm)
	require.NoError(c.t, err)
	c.takeOver(state)
}

func (c *stand) takeOver(state *State) {
	c.Machine = New(1, state, func() int64 { return 1 << 20 })
	c.open, c.records = new(Effects), nil
}

// replay starts another writer on an empty LSM and the log.
func (c *stand) replay() {
	c.lsm = mapLSM{}
	c.reopen()
	for i, slot := range c.slots {
		records, err := DecodeRecords(slot)
		require.NoError(c.t, err)
		var batch pebble.Batch
		require.NoError(c.t, c.state.Replay(records, func(*Record) bool { return true }, wal.Position{Epoch: 1, Slot: uint64(i + 1)}, &batch))
		c.lsm.apply(c.t, &batch)
	}
	c.takeOver(c.state)
}

// child returns the writer of one side of a split.
func (c *stand) child(keys string) *stand {
	c.flush()
	child := &stand{t: c.t, now: c.now, lsm: maps.Clone(c.lsm)}
	child.reopen()
	var batch pebble.Batch
	require.NoError(c.t, child.state.Confine(keysIn(keys), &batch))
	child.lsm.apply(c.t, &batch)
	return child
}

// log appends r at the next timestamp, and reports whether there was a record.
func (c *stand) log(r *Record) bool {
	return c.logAt(r, c.tick())
}

func (c *stand) logAt(r *Record, now hlc.Timestamp) bool {
	if r != nil {
		require.NoError(c.t, c.Append(r, now, c.open))
		r.Encode(&c.records)
	}
	return r != nil
}

// keysIn reads "a" as one key, and "a-c" as a range.
func keysIn(s string) span.Span {
	if start, end, isRange := strings.Cut(s, "-"); isRange {
		return span.Span{Start: []byte(start), End: []byte(end)}
	}
	return span.Point([]byte(s))
}

// A tx describes a transaction. Its keys are separated by spaces, and in order.
type tx struct {
	// n is when it was minted, and its age.
	n      int64
	reads  string
	writes string // "!a" deletes a
	// snapshot is the present if it is 0.
	snapshot hlc.Timestamp
	// expect is for the first write.
	expect       *hlc.Timestamp
	epoch        uint32
	home         string
	participants []string
	internal     bool
}

func (x tx) id() kernel.ID {
	return kernel.ID{Coordinator: "node", Epoch: x.epoch, Minted: x.n, Home: x.home}
}

func (c *stand) request(x tx) kv.Request {
	r := kv.Request{ID: x.id(), Age: hlc.Timestamp(x.n), Snapshot: x.snapshot, Internal: x.internal}
	if r.Snapshot == 0 {
		r.Snapshot = c.now
	}
	for keys := range strings.FieldsSeq(x.reads) {
		r.Reads = append(r.Reads, keysIn(keys))
	}
	for field := range strings.FieldsSeq(x.writes) {
		key, deleted := strings.CutPrefix(field, "!")
		write := kv.Write{Key: []byte(key), Delete: deleted}
		if !deleted {
			write.Value = fmt.Append(nil, x.n)
		}
		r.Writes = append(r.Writes, write)
	}
	if x.expect != nil {
		r.Writes[0].Expect = x.expect
	}
	return r
}

// begin takes a transaction up to its judgement, and returns the rest, so that a case can put other steps in between.
func (c *stand) begin(x tx, decide bool) (finish func() Verdict) {
	a := NewAttempt(Submission{Request: c.request(x), Decide: decide, Participants: x.participants})
	bookmark := c.Bookmark()
	if !c.Recall(&a) {
		require.NoError(c.t, a.LoadDecision(c.lsm))
		if a.NeedsVersions() {
			require.NoError(c.t, a.LoadVersions(c.lsm))
		}
	}
	return func() Verdict {
		defer c.Release(bookmark)
		now := c.tick()
		v := c.Judge(&a, now)
		c.logAt(v.Record, now)
		return v
	}
}

func (c *stand) tryCommit(x tx) Verdict { return c.begin(x, true)() }

func (c *stand) tryStage(x tx) Verdict { return c.begin(x, false)() }

func (c *stand) commit(x tx) hlc.Timestamp { return c.must(c.tryCommit(x)) }

func (c *stand) stage(x tx) { c.must(c.tryStage(x)) }

func (c *stand) must(v Verdict) hlc.Timestamp {
	require.Equal(c.t, "logged", describe(v))
	return v.At
}

// applyStage ends a stage with a commit at the next timestamp, which it returns.
func (c *stand) applyStage(x tx) hlc.Timestamp {
	revision := c.tick()
	c.log(ApplyRecord(x.id(), decisionAt(revision)))
	return revision
}

func (c *stand) discardStage(x tx) {
	c.log(ApplyRecord(x.id(), kernel.Decision{Outcome: kernel.Aborted}))
}

func (c *stand) resolve(x tx) (_ kernel.Decision, logged bool) {
	stored, err := LoadDecision(c.lsm, x.id())
	require.NoError(c.t, err)
	decision, abort := c.Resolve(x.id(), stored)
	return decision, c.log(abort)
}

func (c *stand) raise(h Horizon) {
	r, _ := c.RaiseHorizon(h)
	c.log(r)
}

func (c *stand) claim(x tx) *Lock {
	claim := NewClaim(c.request(x))
	require.True(c.t, c.Claim(claim))
	return claim
}

// history returns the versions of keys, newest first, as "key=value@revision". It applies all that is in flight.
func (c *stand) history(keys string) string {
	c.flush()
	var all []string
	for _, item := range c.lsm.versions(keysIn(keys)) {
		all = append(all, fmt.Sprintf("%s=%s@%d", item.Key, item.Value, item.Revision))
	}
	return strings.Join(all, " ")
}

func isReleased(l *Lock) bool {
	select {
	case <-l.Released():
		return true
	default:
		return false
	}
}

// describe gives a verdict in the words of the tables.
func describe(v Verdict) string {
	switch {
	case v.WaitFor != nil:
		return fmt.Sprint("waits for ", v.WaitFor.age)
	case v.Err == nil && v.Record != nil:
		return "logged"
	case v.Err == nil:
		return fmt.Sprint("already at ", v.At)
	}
	text := v.Err.Error()
	for name, cause := range map[string]error{
		"conflict": kv.ErrConflict, "busy": kv.ErrBusy, "guarded": kv.ErrGuarded, "aborted": kv.ErrAborted, "too old": kv.ErrTooOld,
	} {
		if errors.Is(v.Err, cause) {
			text = name
		}
	}
	if !errors.Is(v.Err, kernel.ErrRolledBack) {
		text += ", outcome unknown"
	}
	if v.Record != nil {
		text += fmt.Sprintf(", logs %c", v.Record.kind)
	}
	return text
}
