package wire

import (
	"fmt"

	"github.com/picketdb/picket/internal/base/keyspace"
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
