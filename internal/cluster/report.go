package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/cell/service"
	"github.com/picketdb/picket/internal/cluster/journal"
	"github.com/picketdb/picket/internal/cluster/membership"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/placement"
	"github.com/picketdb/picket/internal/storage/wal"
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
	Ahead time.Duration
	// LeaseLeft is how long its node lease lasts with no other renewal.
	LeaseLeft time.Duration
	Held      map[uint64]HeldCell
	// Faults has the cells that it should serve and cannot, by the reason.
	Faults map[string][]uint64
	// Waiting has those of them that wait for replicas.
	Waiting []uint64
	// Heard has its last contact with each peer, by name.
	Heard   map[string]journal.Contact
	InDoubt []Doubt
	Seconds []journal.Second
	Events  []journal.Event
}

// A HeldCell is what a cell's writer says of it.
type HeldCell struct {
	Bytes int64
	// Epoch is 0 in the report of an older release, which has only Bytes and Lag.
	Epoch uint64
	// View is nil while the bucket acknowledges the cell's commits.
	View *wal.View
	// Lag is the age of the oldest batch that the bucket lacks, and Stalled that of the oldest commit that is not durable.
	Lag, Stalled time.Duration
}

// A Doubt is a stage whose outcome its cell has not heard.
type Doubt struct {
	ID, Coordinator string
	Cell            uint64
	Staged          time.Time
}

// A reporter describes this node for the status page, and gathers what the others say of themselves.
type reporter struct {
	clock     *hlc.Clock
	network   peer.Network
	layout    *host.Layout
	roster    *membership.Roster
	admission *membership.Admission
	clockSync *membership.ClockSync
	journal   *journal.Journal
}

func (r *reporter) own() Report {
	report := Report{
		Address: r.roster.Self().Address, Ahead: r.clockSync.Ahead(), LeaseLeft: r.roster.LeaseLeft(),
		Held: map[uint64]HeldCell{}, Faults: r.faults(), Waiting: waitingCells(r.layout), Heard: r.journal.Heard(),
	}
	if err := r.admission.Ready(); err != nil {
		report.Unready = err.Error()
	}
	for info, writer := range r.layout.Served() {
		replication := writer.Replication()
		report.Held[info.ID] = HeldCell{Bytes: writer.Size(), Epoch: writer.Epoch(), View: replication.View, Lag: replication.Lag, Stalled: writer.Stalled()}
		for _, stage := range writer.Stages() {
			if len(report.InDoubt) < maxDoubts && r.clock.Physical().Sub(stage.At) > doubtAfter {
				report.InDoubt = append(report.InDoubt, Doubt{stage.ID.String(), stage.ID.Coordinator, info.ID, stage.At.Time()})
			}
		}
	}
	report.Seconds, report.Events = r.journal.Read()
	return report
}

func (r *reporter) faults() map[string][]uint64 {
	faults := map[string][]uint64{}
	for _, local := range r.layout.LocalCells() {
		_, err := local.Serving()
		if err == nil || isRoutine(err) {
			continue
		}
		// Without the cell's number, a reason that many cells share is given once.
		reason := strings.TrimPrefix(err.Error(), fmt.Sprintf("cell %d: ", local.Info.ID))
		faults[reason] = append(faults[reason], local.Info.ID)
	}
	return faults
}

// isRoutine reports whether err says only that a cell is another node's, or is being handed over or split.
func isRoutine(err error) bool {
	_, held := errors.AsType[*lease.HeldError](err)
	routine := []error{kv.ErrNotCellWriter, kv.ErrRerouted, wal.ErrSplit, service.ErrClosing, context.Canceled}
	return held || slices.ContainsFunc(routine, func(target error) bool { return errors.Is(err, target) })
}

func (r *reporter) answer() *pb.Reply {
	encoded, err := json.Marshal(r.own())
	if err != nil {
		return wire.Failure(err)
	}
	return &pb.Reply{Report: encoded}
}

func (r *reporter) ask(ctx context.Context, address string) (report Report, _ error) {
	request := &pb.Peer{Body: &pb.Peer_Report{Report: new(pb.Empty)}}
	reply, err := wire.Call(ctx, r.network, address, peer.Urgent, &pb.Request{Body: &pb.Request_Peer{Peer: request}})
	if err == nil {
		err = json.Unmarshal(reply.GetReport(), &report)
	}
	return report, err
}

func (r *reporter) gather(ctx context.Context) (placement.Membership, []Report) {
	var mu sync.Mutex
	reports := []Report{r.own()}
	r.roster.EachPeer(ctx, func(ctx context.Context, address string) {
		report, err := r.ask(ctx, address)
		if err != nil {
			return // the node is listed without a report, which shows that it did not answer
		}
		mu.Lock()
		defer mu.Unlock()
		reports = append(reports, report)
	})
	members := slices.Clone(r.roster.LastSeen())
	if self := r.roster.Self(); !slices.Contains(members, self) {
		members = append(members, self)
	}
	return members, reports
}
