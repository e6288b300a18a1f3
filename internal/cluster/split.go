package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/cluster/journal"
	"github.com/picketdb/picket/internal/cluster/membership"
	"github.com/picketdb/picket/internal/cluster/router"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/catalog"
)

// Splitting says when a cell splits by itself. A zero turns that reason off.
type Splitting struct {
	// Size is in bytes of tables, past versions included.
	Size int64
	// Load is in reads and commits a second.
	Load int
}

// DefaultSplitting is for nodes that are told nothing else.
var DefaultSplitting = Splitting{Size: 1 << 30, Load: 5000}

const (
	// A border is found among the ends of tables, so a cell needs several.
	minSplitSize = 32 << 20
	// A cell is measured every splitWindow, and its load counts once it has lasted for hotWindows.
	splitWindow = 10 * time.Second
	hotWindows  = 6
	// Load splits a cell only to give other nodes a share, which this many cells for each is enough for.
	cellsPerNode = 4
)

func (s Splitting) validate() error {
	if s.Size != 0 && s.Size < minSplitSize {
		return fmt.Errorf("the size at which cells split is %d bytes, and must be 0 or at least %d MiB", s.Size, minSplitSize>>20)
	}
	if s.Load < 0 {
		return fmt.Errorf("the load at which cells split is %d, and must not be negative", s.Load)
	}
	return nil
}

// onRequest is the reason for a split that an operator has asked for.
const onRequest = "it was asked to"

// A splitter splits cells, on request and when they grow large or busy.
type splitter struct {
	limits  Splitting
	host    *host.Host
	router  coordinator.Router
	layout  *layoutSync
	roster  *membership.Roster
	journal *journal.Journal
}

// split has the writer of the cell that holds a border split it there, wherever that writer is.
func (s *splitter) split(ctx context.Context, border []byte) error {
	if err := node.CheckBorder(border); err != nil {
		return err
	}
	_, err := coordinator.Call(ctx, s.router, border, func(info catalog.Cell, c coordinator.Cell) (struct{}, error) {
		var err error
		if writer, ok := c.(*cell.Cell); ok {
			err = s.splitOwn(ctx, info, writer, border, onRequest)
		} else {
			err = c.(router.Remote).Split(ctx, border)
		}
		if err == nil && !bytes.Equal(info.Span.Start, border) {
			// The call goes on to the child that starts at the border, and so returns once that serves.
			err = cmp.Or(s.layout.refresh(ctx), kv.ErrRerouted)
		}
		return struct{}{}, err
	})
	return err
}

// splitOwn splits a cell that this node writes.
func (s *splitter) splitOwn(ctx context.Context, info catalog.Cell, writer *cell.Cell, border []byte, why string) error {
	err := s.host.SplitCell(ctx, info, writer, border)
	if err == nil && !s.layout.Cells().Has(info) {
		s.host.Logger.Info("split a cell", "cell", info.ID, "at", string(keyspace.User(border)), "why", why)
		s.journal.Note("split cell %d, since %s", info.ID, why)
	}
	return err
}

// watch splits a cell when it is due. It returns when the writer stops, or ctx ends.
func (s *splitter) watch(ctx context.Context, info catalog.Cell, writer *cell.Cell) {
	if s.limits == (Splitting{}) {
		return
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer writer.AfterStop(stop)()
	var hot int // windows in a row
	for wait.Sleep(ctx, splitWindow) == nil {
		traffic := writer.TakeTraffic()
		if s.limits.Load > 0 && traffic.Requests/int(splitWindow/time.Second) >= s.limits.Load {
			hot++
		} else {
			hot = 0
		}
		var (
			border []byte
			err    error
			why    = "it was large"
		)
		if s.limits.Size > 0 {
			border, err = writer.Middle(ctx, s.limits.Size)
		}
		if border == nil && hot >= hotWindows && s.nodesLackCells() {
			border = traffic.Middle()
			why = "it was busy"
		}
		if err == nil && keyspace.IsUser(border) && len(s.layout.Cells()) < catalog.MaxCells {
			err = s.splitOwn(ctx, info, writer, border, why)
		}
		if err != nil && !errors.Is(err, context.Canceled) {
			s.host.Logger.Warn("a cell was not split", "cell", info.ID, "error", err)
		}
	}
}

// nodesLackCells reports whether one more cell could give another node a share of the load.
func (s *splitter) nodesLackCells() bool {
	members := s.roster.Candidates()
	return len(members) > 1 && len(s.layout.Cells()) < cellsPerNode*len(members)
}
