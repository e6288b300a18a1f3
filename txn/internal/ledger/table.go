package ledger

import (
	"fmt"
	"iter"
	"slices"

	"github.com/tidwall/btree"

	"github.com/picketdb/picket/internal/kernel"
)

const (
	// Past keptRecords, the oldest expire whatever their age. At maxRecords, commits are refused.
	keptRecords = 1 << 19
	maxRecords  = 1 << 21
	pageSize    = 1 << 16
)

// A record is an Entry of the table's one coordinator.
type record struct {
	mark Mark
	// participants has a bit for each of the table's names.
	participants uint32
	outcome      kernel.Outcome
}

// A table is one coordinator's decisions. It does no I/O, and takes no lock.
type table struct {
	domain  uint32
	home    string
	guard   Guard
	names   [MaxParticipants]string
	records *btree.BTreeG[record]
}

func newTable(domain uint32) table {
	before := func(a, b record) bool { return a.mark.Before(b.mark) }
	return table{domain: domain, records: btree.NewBTreeGOptions(before, btree.Options{NoLocks: true})}
}

// snapshot is cheap: the copy shares the tree until either is written.
func (t *table) snapshot() *table {
	frozen := *t
	frozen.records = t.records.Copy()
	return &frozen
}

func (t *table) id(mark Mark) kernel.ID {
	return kernel.ID{Domain: t.domain, Home: t.home, Epoch: mark.Epoch, Minted: mark.Minted}
}

// start begins an epoch with these participants. An earlier one keeps its bit while a record has it.
func (t *table) start(participants []string) error {
	t.guard.Epoch++
	var used uint32
	for r := range t.records.Scan {
		used |= r.participants
	}
	for i := range t.names {
		if used>>i&1 == 0 {
			t.names[i] = ""
		}
	}
	for _, name := range participants {
		if slices.Contains(t.names[:], name) {
			continue
		}
		free := slices.Index(t.names[:], "")
		if free < 0 {
			return fmt.Errorf("the log can name %d participants, counting those of its recent commits, and has no room for %q", MaxParticipants, name)
		}
		t.names[free] = name
	}
	return nil
}

func (t *table) lookup(id kernel.ID) (Verdict, error) {
	if r, ok := t.records.Get(record{mark: MarkOf(id)}); ok {
		return Verdict{Outcome: r.outcome, Participants: t.entry(r).Participants}, nil
	}
	return t.guard.Judge(id)
}

// decide returns the verdict that stands, and the record if it is new.
func (t *table) decide(entry Entry) (Verdict, *record, error) {
	if verdict, err := t.lookup(entry.ID); err != nil || verdict.Outcome != 0 {
		return verdict, nil, err
	}
	if entry.Outcome == kernel.Committed && t.records.Len() >= maxRecords {
		return Verdict{}, nil, ErrFull
	}
	r := record{mark: MarkOf(entry.ID), outcome: entry.Outcome}
	for i, name := range t.names {
		if slices.Contains(entry.Participants, name) {
			r.participants |= 1 << i
		}
	}
	t.records.Set(r)
	return Verdict{Outcome: r.outcome}, &r, nil
}

func (t *table) expired(before int64) iter.Seq2[[]Entry, error] {
	return func(yield func([]Entry, error) bool) {
		var page []Entry
		left := t.records.Len()
		for r := range t.records.Scan {
			if r.mark.Minted >= before && left <= keptRecords {
				break
			}
			left--
			page = append(page, t.entry(r))
			if len(page) == pageSize {
				if !yield(page, nil) {
					return
				}
				page = nil
			}
		}
		if len(page) > 0 {
			yield(page, nil)
		}
	}
}

func (t *table) entry(r record) Entry {
	entry := Entry{ID: t.id(r.mark), Outcome: r.outcome}
	for i, name := range t.names {
		if r.participants>>i&1 == 1 {
			entry.Participants = append(entry.Participants, name)
		}
	}
	return entry
}

func (t *table) forget(entries []Entry) {
	for _, entry := range entries {
		t.guard.Cover(entry.ID)
		t.records.Delete(record{mark: MarkOf(entry.ID)})
	}
}
