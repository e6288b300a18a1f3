package host

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/storage/catalog"
)

const (
	// A transaction that has been unfinished for recoverAfter is taken to have lost its coordinator.
	recoverAfter = 5 * time.Second
	// After the loss of a node it has only ownPace, in which a live coordinator usually finishes.
	ownPace = 150 * time.Millisecond
)

// losses remember when the process last found another node gone.
type losses struct {
	last atomic.Int64 // a timestamp
	next wait.Broadcast
}

// NoteLoss has the cells ask at once about what is staged, since a node is gone that may have been
// its coordinator. Reads of those keys wait meanwhile. To ask early is safe, since the home decides.
func (h *Host) NoteLoss() {
	h.losses.last.Store(int64(h.Clock().Now()))
	h.losses.next.Wake()
}

func (h *Host) sinceLoss() time.Duration {
	return h.Clock().Physical().Sub(hlc.Timestamp(h.losses.last.Load()))
}

// untilRecovery returns how soon a cell should look again at its transactions in doubt.
func (h *Host) untilRecovery() time.Duration {
	if h.sinceLoss() < 2*ownPace {
		return ownPace
	}
	return tendEvery
}

// orphanedBefore returns a timestamp below which a cell's unfinished transactions may have no coordinator.
func (h *Host) orphanedBefore(writer *cell.Cell) hlc.Timestamp {
	now := h.Clock().Physical()
	before := now.Add(-recoverAfter)
	if h.Holder.Address == "" {
		return max(before, writer.Opened()) // no other coordinator can be alive
	}
	lost := hlc.Timestamp(h.losses.last.Load())
	if writer.Opened().Sub(lost).Abs() < recoverAfter {
		// The cell may have come from that node, whose clock may have been ahead.
		before = max(before, writer.Opened())
	}
	return max(before, min(lost, now.Add(-ownPace)))
}

func (h *Host) recover(life context.Context, info catalog.Cell, writer *cell.Cell) {
	// One home that is out of reach must not hold up the stages that come after.
	ctx, cancel := context.WithTimeout(life, recoverAfter)
	defer cancel()
	defer writer.AfterStop(cancel)()
	unfinished, err := writer.Unfinished(ctx, h.orphanedBefore(writer))
	if err == nil {
		err = h.coordinator.Recover(ctx, info, unfinished)
	}
	if err != nil && !errors.Is(err, kernel.ErrPostponed) && writer.Err() == nil && life.Err() == nil {
		h.Logger.Warn("transactions stay in doubt", "cell", info.ID, "error", err)
	}
}
