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
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire/pb"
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
	splitWindow, hotWindows = 10 * time.Second, 6
	// Load splits a cell only to give other nodes a share, which this many cells for each is enough for.
	cellsPerNode = 4
)

func (s Splitting) validate() error {
	if s.Size != 0 && s.Size < minSplitSize {
		return fmt.Errorf("the size at which cells split is %d bytes, and must be 0 or at least %d MiB", s.Size, minSplitSize>>20)
	} else if s.Load < 0 {
		return fmt.Errorf("the load at which cells split is %d, and must not be negative", s.Load)
	}
	return nil
}

// Split makes a cell start at a user's stored key, unless one does. It returns once that cell serves.
func (m *Member) Split(ctx context.Context, border []byte) error {
	if err := node.CheckBorder(border); err != nil {
		return err
	}
	_, err := coordinator.Call(ctx, m, border, func(info catalog.Cell, c coordinator.Cell) (struct{}, error) {
		var err error
		if writer, ok := c.(*cell.Cell); ok {
			err = m.splitHeld(ctx, info, writer, border, "it was asked to")
		} else {
			err = c.(remote).tell(ctx, peer.Work, &pb.Peer{Body: &pb.Peer_Split{Split: border}})
		}
		if err == nil && !bytes.Equal(info.Span.Start, border) {
			err = cmp.Or(m.refreshLayout(ctx), kv.ErrRerouted)
		}
		return struct{}{}, err
	})
	return err
}

func (m *Member) splitHeld(ctx context.Context, info catalog.Cell, writer *cell.Cell, border []byte, why string) error {
	err := m.SplitCell(ctx, info, writer, border)
	if err == nil && !m.Cells().Has(info) {
		m.Logger.Info("split a cell", "cell", info.ID, "at", string(keyspace.User(border)), "why", why)
		m.Journal.Note("split cell %d, since %s", info.ID, why)
	}
	return err
}

// splitWhenDue watches a cell until its writer stops.
func (m *Member) splitWhenDue(info catalog.Cell, writer *cell.Cell) {
	ctx, stop := context.WithCancel(m.life)
	defer stop()
	defer writer.AfterStop(stop)()
	for hot := 0; m.splitting != (Splitting{}) && wait.Sleep(ctx, splitWindow) == nil; {
		traffic := writer.TakeTraffic()
		if hot++; m.splitting.Load == 0 || traffic.Requests/int(splitWindow/time.Second) < m.splitting.Load {
			hot = 0
		}
		var (
			border []byte
			err    error
			why    = "it was large"
		)
		if m.splitting.Size > 0 {
			border, err = writer.Middle(ctx, m.splitting.Size)
		}
		if view, _ := m.Membership(); border == nil && hot >= hotWindows && len(view) > 1 && len(m.Cells()) < cellsPerNode*len(view) {
			border, why = traffic.Middle(), "it was busy"
		}
		if err == nil && keyspace.IsUser(border) && len(m.Cells()) < catalog.MaxCells {
			err = m.splitHeld(ctx, info, writer, border, why)
		}
		if err != nil && !errors.Is(err, context.Canceled) {
			m.Logger.Warn("a cell was not split", "cell", info.ID, "error", err)
		}
	}
}

func (m *Member) cellCount() uint32 { return uint32(len(m.Cells())) }

// hearOf takes the number of cells that another node knows of.
func (m *Member) hearOf(cells uint32) {
	if cells > m.cellCount() {
		m.outdated.Raise()
	}
}

func (m *Member) refreshLayout(ctx context.Context) error {
	layout, err := catalog.ReadLayout(ctx, m.Bucket)
	if err == nil {
		m.Adopt(layout.Cells)
	}
	return err
}

// followLayout reads the cells at each heartbeat and whenever a peer knows of more, and tells the peers of any change.
func (m *Member) followLayout() {
	for known := m.cellCount(); ; {
		reseated := m.Reseated.Next()
		if known < m.cellCount() {
			known = m.cellCount()
			m.announce.Raise()
		}
		select {
		case <-m.reach.Done():
			return
		case <-reseated:
		case <-m.outdated:
			ctx, cancel := context.WithTimeout(m.reach, m.self.Interval)
			if err := m.refreshLayout(ctx); err != nil && m.reach.Err() == nil {
				m.Logger.Warn("the layout was not read", "error", err)
			}
			cancel()
		}
	}
}
