package cluster

import (
	"context"
	"log/slog"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/storage/catalog"
)

// A layoutSync keeps a node's layout up with the splits that other nodes make.
type layoutSync struct {
	*host.Layout
	bucket bucket.Client
	logger *slog.Logger
	// timeout bounds one reading of the layout.
	timeout time.Duration
	// outdated is raised after each listing of the nodes, and whenever a peer has a later layout.
	outdated wait.Signal
}

// HearOf implements rpc.Layout.
func (l *layoutSync) HearOf(version uint32) {
	if version > l.Version() {
		l.outdated.Raise()
	}
}

func (l *layoutSync) refresh(ctx context.Context) error {
	stored, err := catalog.ReadLayout(ctx, l.bucket)
	if err != nil {
		return err
	}
	l.Adopt(stored.Cells)
	return nil
}

// run reads the layout whenever it may be outdated, until ctx ends. It calls announce after any change, this node's own splits included.
func (l *layoutSync) run(ctx context.Context, announce func()) {
	announced := l.Version()
	for {
		changed := l.NextLayout()
		if version := l.Version(); version > announced {
			announced = version
			announce()
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-l.outdated:
			reading, cancel := context.WithTimeout(ctx, l.timeout)
			if err := l.refresh(reading); err != nil && ctx.Err() == nil {
				l.logger.Warn("the layout was not read", "error", err)
			}
			cancel()
		}
	}
}
