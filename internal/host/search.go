package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
)

// A Search is how a process looks for the writer of a cell that it does not serve.
type Search struct {
	// Patience is how long a request waits for a cell that has no writer.
	Patience time.Duration
	// Stopping, if it is set, ends every wait when it is closed.
	Stopping <-chan struct{}
	// Look is given why the cell is not served here. It must not block.
	Look func(info catalog.Cell, own error) Lead
}

// A Lead is what one look has found: a writer, or why there is none.
type Lead struct {
	Writer coordinator.Cell
	Err    error
	// Final says that waiting is unlikely to help.
	Final bool
	// News, if it is set, is closed when another look may find more.
	News <-chan struct{}
}

// AwaitWriter returns the instance of a cell that is open here, or else what a search finds.
func (l *Layout) AwaitWriter(ctx context.Context, info catalog.Cell, search Search) (coordinator.Cell, error) {
	local := l.LocalCell(info.ID)
	if local == nil {
		return nil, kv.ErrRerouted
	}
	var timeout <-chan time.Time // most requests never wait, and so need no timer
	for {
		changed := local.Changed.Next()
		writer, err := local.Serving()
		if err == nil {
			return writer, nil
		}
		// No process can serve a cell that has been split, or that cannot be read.
		if errors.Is(err, kv.ErrRerouted) || codec.IsUnreadable(err) {
			return nil, err
		}
		lead := search.Look(info, err)
		if lead.Writer != nil || lead.Final {
			return lead.Writer, lead.Err
		}

		if timeout == nil {
			timeout = time.After(search.Patience)
		}
		select {
		case <-changed:
		case <-lead.News:
		case <-search.Stopping:
			return nil, ErrStopping
		case <-ctx.Done():
			return nil, fmt.Errorf("%w while cell %d was out of service: %w", context.Cause(ctx), info.ID, lead.Err)
		case <-timeout:
			return nil, fmt.Errorf("cell %d is out of service: %w", info.ID, lead.Err)
		}
	}
}
