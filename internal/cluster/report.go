package cluster

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/cluster/journal"
	"github.com/picketdb/picket/internal/storage/placement"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

const (
	// A stage is reported once it has lasted longer than a commit should, and at most maxDoubts of them.
	doubtAfter, maxDoubts = time.Second, 50
)

// A Report is what a node says of itself.
type Report struct {
	Address string
	// Unready is why it serves no client, if it does not.
	Unready string
	// Ahead is how far its clock was ahead of the cluster's median.
	Ahead   time.Duration
	Held    map[uint64]HeldCell
	InDoubt []Doubt
	Seconds []journal.Second
	Events  []journal.Event
}

// A HeldCell is what only a cell's writer knows.
type HeldCell struct {
	Bytes int64
	Lag   time.Duration
}

// A Doubt is a stage whose outcome its cell has not heard.
type Doubt struct {
	ID, Coordinator string
	Cell            uint64
	Staged          time.Time
}

func (m *Member) report() Report {
	r := Report{Address: m.self.Address, Ahead: time.Duration(m.ahead.Load()), Held: map[uint64]HeldCell{}}
	if err := m.Ready(); err != nil {
		r.Unready = err.Error()
	}
	for _, s := range m.LocalCells() {
		writer, err := s.Serving()
		if err != nil {
			continue
		}
		r.Held[s.Info.ID] = HeldCell{writer.Size(), writer.Replication().Lag}
		for _, u := range writer.Stages() {
			if len(r.InDoubt) < maxDoubts && m.Clock().Physical().Sub(u.At) > doubtAfter {
				r.InDoubt = append(r.InDoubt, Doubt{u.ID.String(), u.ID.Coordinator, s.Info.ID, u.At.Time()})
			}
		}
	}
	r.Seconds, r.Events = m.Journal.Read()
	return r
}

func (m *Member) answerReport() *pb.Reply {
	encoded, err := json.Marshal(m.report())
	if err != nil {
		return wire.Failure(err)
	}
	return &pb.Reply{Report: encoded}
}

// Reports returns the nodes that this one last saw, itself among them, and the reports of those that answer.
func (m *Member) Reports(ctx context.Context) (placement.Membership, []Report) {
	var mu sync.Mutex
	reports := []Report{m.report()}
	m.eachPeer(ctx, func(ctx context.Context, address string) {
		var r Report
		reply, err := wire.Call(ctx, m.network, address, peer.Urgent, &pb.Request{Body: &pb.Request_Peer{Peer: &pb.Peer{Body: &pb.Peer_Report{Report: new(pb.Empty)}}}})
		if err == nil && json.Unmarshal(reply.GetReport(), &r) == nil {
			mu.Lock()
			defer mu.Unlock()
			reports = append(reports, r)
		}
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	view := slices.Clone(m.standing.view)
	if !slices.Contains(view, m.self) {
		view = append(view, m.self)
	}
	return view, reports
}
