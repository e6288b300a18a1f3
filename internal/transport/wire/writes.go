package wire

import (
	"bytes"
	"fmt"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// ClientPrefix starts the name under which a client makes ids. No node's name has it.
const ClientPrefix = "~"

// FromID encodes an id.
func FromID(id kernel.ID) *pb.ID {
	return &pb.ID{Domain: id.Domain, Coordinator: []byte(id.Coordinator), Epoch: id.Epoch, Minted: id.Minted, Home: []byte(id.Home)}
}

// ToID refuses an id that could not be logged.
func ToID(m *pb.ID) (kernel.ID, error) {
	if m.GetMinted() < 0 || len(m.GetCoordinator()) > kv.MaxKeySize || len(m.GetHome()) > kv.MaxKeySize+keyspace.Overhead {
		return kernel.ID{}, fmt.Errorf("%w: that is no transaction's id", ErrMalformed)
	}
	return kernel.ID{
		Domain: m.GetDomain(), Coordinator: string(m.GetCoordinator()), Epoch: m.GetEpoch(), Minted: m.GetMinted(), Home: string(m.GetHome()),
	}, nil
}

// FromWork encodes a transaction's work.
func FromWork(r kv.Request) *pb.Work {
	m := &pb.Work{Id: FromID(r.ID), Age: int64(r.Age), Snapshot: int64(r.Snapshot), Internal: r.Internal}
	for _, s := range r.Reads {
		m.Reads = append(m.Reads, FromSpan(s))
	}
	for _, w := range r.Writes {
		m.Writes = append(m.Writes, &pb.Write{Key: w.Key, Value: w.Value, Delete: w.Delete, Lease: w.Lease, Expect: (*int64)(w.Expect)})
	}
	return m
}

// ToWork refuses work that is past a limit, or that a cell could not take.
func ToWork(m *pb.Work) (r kv.Request, err error) {
	if r.ID, err = ToID(m.GetId()); err != nil {
		return r, err
	}
	r.Age, r.Snapshot, r.Internal = Timestamp(m.GetAge()), Timestamp(m.GetSnapshot()), m.GetInternal()
	reads := make([]span.Span, len(m.GetReads()))
	for i, s := range m.GetReads() {
		if reads[i], err = ToSpan(s); err != nil {
			return r, err
		}
	}
	r.Reads, r.Writes = span.NewSet(reads...), make([]kv.Write, len(m.GetWrites()))
	size := 0
	for i, w := range m.GetWrites() {
		r.Writes[i] = kv.Write{Key: w.GetKey(), Delete: true}
		if !w.GetDelete() {
			r.Writes[i] = kv.Write{Key: w.GetKey(), Value: w.GetValue(), Lease: w.GetLease()}
		}
		r.Writes[i].Expect = (*hlc.Timestamp)(w.Expect)
		if err := kv.CheckStored(w.GetKey(), w.GetValue()); err != nil {
			return r, err
		}
		if i > 0 && bytes.Compare(r.Writes[i-1].Key, w.GetKey()) >= 0 {
			return r, fmt.Errorf("%w: the writes are not in order", ErrMalformed)
		}
		size += kv.EntrySize(len(w.GetKey()) + len(w.GetValue()))
	}
	return r, kv.CheckTxSize(size)
}

// FromDecision is for a question to the log.
func FromDecision(d kernel.Decision, err error) (*pb.Reply, error) {
	return &pb.Reply{Outcome: uint32(d.Outcome), Revision: d.Revision}, err
}

// ToDecision is for a question to the log.
func ToDecision(reply *pb.Reply, err error) (kernel.Decision, error) {
	return kernel.Decision{Outcome: kernel.Outcome(reply.GetOutcome()), Revision: reply.GetRevision()}, err
}

// FromParticipants encodes their names, which need not be UTF-8.
func FromParticipants(participants []string) (names [][]byte) {
	for _, participant := range participants {
		names = append(names, []byte(participant))
	}
	return names
}

// ToParticipants decodes them.
func ToParticipants(names [][]byte) (participants []string) {
	for _, name := range names {
		participants = append(participants, string(name))
	}
	return participants
}
