package placement

import (
	"context"
	"errors"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/storage/lease"
)

const parallelReports = 16

// Reports are what the writers say of how far their cells' logs are complete.
type Reports struct {
	Complete lease.Completeness
	// Prompt has the cells whose writers report again within Heartbeat if any log has grown.
	Prompt    map[uint64]bool
	Heartbeat time.Duration
	// Renewal is how soon those report again in any case.
	Renewal time.Duration
}

// ReadReports reads the node leases, and with format1 set the heartbeats too.
func ReadReports(ctx context.Context, c bucket.Client, format1 bool) (Reports, error) {
	entries, err := c.ListAll(ctx, lease.TenurePrefix)
	if err == nil && format1 {
		var heartbeats []bucket.Entry
		heartbeats, err = c.ListAll(ctx, heartbeatPrefix)
		entries = append(entries, heartbeats...)
	}
	if err != nil {
		return Reports{}, err
	}
	records := make([]lease.NodeRecord, len(entries))
	var group errgroup.Group
	group.SetLimit(parallelReports)
	for i, entry := range entries {
		group.Go(func() (err error) {
			records[i], err = readReport(ctx, c, entry.Key)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Reports{}, err
	}
	all := Reports{Complete: lease.Completeness{}, Prompt: map[uint64]bool{}}
	for _, r := range records {
		all.add(r)
	}
	return all, nil
}

// readReport puts a heartbeat in the form of a node lease. It returns the zero record for a node that has left since the listing.
func readReport(ctx context.Context, c bucket.Client, key string) (lease.NodeRecord, error) {
	if h, ok := parseHeartbeat(key); ok && strings.HasPrefix(key, heartbeatPrefix) {
		body, err := readHeartbeat(ctx, c, key)
		interval := codec.Duration(h.Interval)
		return lease.NodeRecord{State: lease.Active, Complete: body.Complete, Heartbeat: interval, Renewal: interval}, err
	}
	stored, err := lease.ReadNode(ctx, c, key)
	if errors.Is(err, codec.ErrDamaged) {
		err = nil // a report that is lost only makes a reader wait
	}
	return stored.Value, err
}

func (all *Reports) add(r lease.NodeRecord) {
	prompt := r.State == lease.Active && r.Heartbeat > 0
	if prompt {
		all.Heartbeat = max(all.Heartbeat, time.Duration(r.Heartbeat))
		all.Renewal = max(all.Renewal, time.Duration(r.Renewal))
	}
	for cell, t := range r.Complete {
		all.Complete[cell] = max(all.Complete[cell], t)
		all.Prompt[cell] = all.Prompt[cell] || prompt
	}
}
