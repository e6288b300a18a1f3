package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/picketdb/picket/txn/internal/ledger"
)

// identify labels each leaf with its name and its identity.
func (d *Domain) identify(ctx context.Context) error {
	d.labels = map[string]string{}
	for name, p := range d.leaves {
		d.labels[name] = name
		if p, ok := p.(Identified); ok {
			if err := d.bounded(ctx, titleOf(name), func(ctx context.Context) error {
				identity, err := p.Identity(ctx)
				d.labels[name] = fmt.Sprintf("%s@%016x", name, xxhash.Sum64String(identity))
				return err
			}); err != nil {
				return err
			}
		}
	}
	return nil
}

// named returns the leaf that has a label, or else the label. An observer forgets nothing, and so can go by the name.
func (d *Domain) named(label string) string {
	if name, _, _ := strings.Cut(label, "@"); d.observer || label == d.labels[name] {
		return name
	}
	return label
}

// A sweeper forgets the old decisions that no participant needs. A commit's stages were
// durable before its entry, so one that is not listed after the entry was read has been confirmed.
// It asks by Staged and never by Inspect, since only Staged promises that the confirm outlives a failover.
type sweeper struct {
	*Domain
	warned map[string]bool
}

func (s *sweeper) sweep(ctx context.Context) error {
	var unreached error
	err := s.onLog(ctx, func(ctx context.Context) error {
		for page, err := range s.log.Expired(ctx, time.Now().Add(-s.retention).UnixMicro()) {
			if err != nil {
				return err
			}
			// A participant that hangs must leave time to forget what it has no part in.
			asking, cancel := context.WithTimeout(ctx, s.timeout/2)
			stages, err := s.stages(asking, durable)
			cancel()
			unreached = cmp.Or(unreached, err)
			if err := s.log.Forget(ctx, slices.DeleteFunc(page, func(entry ledger.Entry) bool { return s.owed(entry, stages) })); err != nil {
				return err
			}
		}
		return nil
	})
	return errors.Join(unreached, err)
}

func (s *sweeper) owed(entry ledger.Entry, stages map[string]map[ID]bool) bool {
	return slices.ContainsFunc(entry.Participants, func(label string) bool {
		name := s.named(label)
		if s.leaves[name] == nil && !s.warned[name] {
			s.warned[name] = true
			s.logger.Warn("commits are kept for a participant that this domain lacks, or that is another resource now", "participant", label)
		}
		return stages[name] == nil || stages[name][entry.ID]
	})
}
