// Package upgrade raises a store of format 1, once no process of that format's release is writing to it.
//
// Until then a writer keeps to the old rules as well as its own: it renews each of its leases, and a node writes a heartbeat.
// From then on, the object "format" makes the old release refuse the store by name.
package upgrade

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/placement"
)

const parallelReads = 16

var errInUse = errors.New("a process of an older release is using the store")

// Try raises the format if it can, or finds that another process has. Either way, the holder then leaves the old rules.
// With oldAbout set, the caller knows of an old process, and so only looks.
func Try(ctx context.Context, h *lease.Holder, oldAbout bool) error {
	if !h.KeepsFormat1() {
		return nil
	}
	settings, err := catalog.ReadSettings(ctx, h.Bucket)
	if err == nil && settings.Format < codec.Format {
		if oldAbout {
			return nil
		}
		err = raise(ctx, h)
	}
	switch {
	case errors.Is(err, errInUse):
		return nil
	case err != nil:
		return fmt.Errorf("raise the store's format: %w", err)
	}
	h.LeaveFormat1()
	return nil
}

func raise(ctx context.Context, h *lease.Holder) error {
	if err := checkNodes(ctx, h.Bucket); err != nil {
		return err
	}
	if err := checkLeases(ctx, h); err != nil {
		return err
	}
	if err := catalog.RaiseFormat(ctx, h.Bucket); err != nil {
		return err
	}
	h.Logger.Warn("raised the store's format: older releases refuse it from now on", "format", codec.Format)
	return nil
}

func checkNodes(ctx context.Context, c bucket.Client) error {
	now, err := c.Now(ctx)
	if err != nil {
		return err
	}
	old, err := placement.OldNodes(ctx, c, now)
	if err == nil && len(old) > 0 {
		return errInUse
	}
	return err
}

// checkLeases finds an embedded writer, which has no heartbeat, and a node that is starting or stopping.
func checkLeases(ctx context.Context, h *lease.Holder) error {
	keys, err := catalog.LeaseKeys(ctx, h.Bucket)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for _, key := range keys {
		group.Go(func() error {
			held, err := h.HeldInFormat1(ctx, key)
			if held {
				return errInUse
			}
			return err
		})
	}
	return group.Wait()
}
