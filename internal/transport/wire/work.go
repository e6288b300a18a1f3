package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// format2Mark is the value of a first write that has no key, and is no write.
const format2Mark = "format 2"

// FromWork encodes a transaction's work.
func FromWork(r kv.Request) *pb.Work {
	m := &pb.Work{
		Id: FromID(r.ID), Age: int64(r.Age), Snapshot: int64(r.Snapshot), Deadline: int64(r.Deadline),
		Internal: r.Internal, Speculative: r.Speculative, Reads: fromSpans(r.Reads),
	}
	// A node of format 1's release would pass over the fields that it does not know, and put an empty value for an Add.
	// It does refuse a write with no key: see TestAnOldNodeRefusesWorkThatItWouldMisread.
	if r.NeedsFormat2() || len(r.Sources) > 0 || r.Deadline != 0 {
		m.Writes = append(m.Writes, &pb.Write{Value: []byte(format2Mark)})
	}
	for _, w := range r.Writes {
		m.Writes = append(m.Writes, &pb.Write{
			Key: w.Key, Value: w.Value, Delete: w.Delete, Lease: w.Lease, Expect: (*int64)(w.Expect), Expires: int64(w.Expires), Add: w.Add,
			TtlNanoseconds: int64(w.TTL),
		})
	}
	for _, a := range r.Appends {
		m.Appends = append(m.Appends, &pb.Append{Prefix: a.Prefix, Tag: a.Tag, Values: a.Values, Keys: FromSpan(a.Keys)})
	}
	for _, source := range r.Sources {
		m.Sources = append(m.Sources, FromSource(source))
	}
	if held := r.Reservation; held != nil {
		m.Reservation = &pb.Reservation{
			Name: []byte(held.Name), Release: held.Release, Reads: fromSpans(held.Reads), Writes: fromSpans(held.Writes), Appends: fromSpans(held.Appends),
		}
	}
	return m
}

func fromSpans(set span.Set) (spans []*pb.Span) {
	for _, s := range set {
		spans = append(spans, FromSpan(s))
	}
	return spans
}

// ToWork refuses work that is past a limit, or that a cell could not take.
func ToWork(m *pb.Work) (kv.Request, error) {
	r := kv.Request{
		Age: Timestamp(m.GetAge()), Snapshot: Timestamp(m.GetSnapshot()), Deadline: Timestamp(m.GetDeadline()),
		Internal: m.GetInternal(), Speculative: m.GetSpeculative(),
	}
	var failures [5]error
	r.ID, failures[0] = ToID(m.GetId())
	r.Reads, failures[1] = toSpans(m.GetReads())
	r.Writes, failures[2] = toWrites(m.GetWrites())
	r.Appends, failures[3] = toAppends(m.GetAppends())
	r.Reservation, failures[4] = toReservation(m.GetReservation())
	for _, source := range m.GetSources() {
		r.Sources = append(r.Sources, ToSource(source))
	}
	return r, cmp.Or(cmp.Or(failures[:]...), kv.CheckTxSize(r.WrittenSize()))
}

func toSpans(messages []*pb.Span) (_ span.Set, err error) {
	spans := make([]span.Span, len(messages))
	for i, s := range messages {
		if spans[i], err = ToSpan(s); err != nil {
			return nil, err
		}
	}
	return span.NewSet(spans...), nil
}

func toWrites(messages []*pb.Write) ([]kv.Write, error) {
	if len(messages) > 0 && len(messages[0].GetKey()) == 0 && string(messages[0].GetValue()) == format2Mark {
		messages = messages[1:]
	}
	writes := make([]kv.Write, len(messages))
	for i, w := range messages {
		switch {
		case w.GetDelete():
			writes[i] = kv.Write{Key: w.GetKey(), Delete: true}
		case w.Add != nil:
			writes[i] = kv.Write{Key: w.GetKey(), Add: w.Add}
		default:
			writes[i] = kv.Write{Key: w.GetKey(), Value: w.GetValue(), Lease: w.GetLease(), Expires: Timestamp(w.GetExpires())}
			writes[i].TTL = time.Duration(max(w.GetTtlNanoseconds(), 0))
		}
		writes[i].Expect = (*hlc.Timestamp)(w.Expect)
		if err := kv.CheckStored(w.GetKey(), w.GetValue()); err != nil {
			return nil, err
		}
		if i > 0 && bytes.Compare(writes[i-1].Key, w.GetKey()) >= 0 {
			return nil, fmt.Errorf("%w: the writes are not in order", ErrMalformed)
		}
	}
	return writes, nil
}

func toAppends(messages []*pb.Append) (appends kv.Appends, _ error) {
	for i, m := range messages {
		keys, err := ToSpan(m.GetKeys())
		if err != nil {
			return nil, err
		}
		inOrder := i == 0 || bytes.Compare(messages[i-1].GetPrefix(), m.GetPrefix()) < 0
		if !inOrder || m.GetTag() > kv.MaxTag || len(m.GetValues()) == 0 {
			return nil, fmt.Errorf("%w: the appends are not in order, or one has a bad tag or no value", ErrMalformed)
		}
		key := slices.Concat(m.GetPrefix(), make([]byte, kv.SuffixSize))
		for _, value := range m.GetValues() {
			if err := kv.CheckStored(key, value); err != nil {
				return nil, err
			}
		}
		appends = append(appends, kv.Append{Prefix: m.GetPrefix(), Tag: m.GetTag(), Values: m.GetValues(), Keys: keys})
	}
	return appends, nil
}

func toReservation(m *pb.Reservation) (*kv.Reservation, error) {
	if m == nil {
		return nil, nil
	}
	r := &kv.Reservation{Name: string(m.GetName()), Release: m.GetRelease()}
	var failures [3]error
	r.Reads, failures[0] = toSpans(m.GetReads())
	r.Writes, failures[1] = toSpans(m.GetWrites())
	r.Appends, failures[2] = toSpans(m.GetAppends())
	return r, cmp.Or(cmp.Or(failures[:]...), kv.CheckKey(m.GetName()))
}

// ClaimClass is that of a call which makes a claim. One that waits for its turn must not keep out the calls that decide.
func ClaimClass(r kv.Request, limit time.Duration) peer.Class {
	if r.Speculative && limit > 0 {
		return peer.Work
	}
	return peer.Urgent
}

// ExplainOldNode takes the failure of work whose keys have all been checked. If a node found one empty, that was FromWork's doing.
func ExplainOldNode(err error) error {
	if errors.Is(err, kv.ErrEmptyKey) && errors.Is(err, kernel.ErrRolledBack) {
		return kernel.RolledBack(kv.ErrOldFormat)
	}
	return err
}
