package etcdimport

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// maxSyncs in a row may lose track. More would show that etcd is written to faster than the database can be.
const maxSyncs = 5

// A mirror keeps the target equal to etcd at some revision, and moves that on.
//
// It never reads at an old revision, so compaction cannot stop it. It watches first. Then it reads each page at
// etcd's latest revision, and brings the pages before it up to that revision from the watch.
type mirror struct {
	source *Source
	target *target
	feed   *feed

	// The target's keys in covered are etcd's at revision applied.
	covered span.Span
	applied int64
	// keys is how many etcd has at that revision.
	keys   int64
	queues *queues
	// leases are those that the target's keys have had, less those that are known to have ended.
	leases leaseSet
	// lastPut is the last put that has been applied.
	lastPut *mvccpb.KeyValue
}

func newMirror(source *Source, target *target) *mirror {
	return &mirror{source: source, target: target, leases: leaseSet{}}
}

func (m *mirror) close() {
	if m.feed != nil {
		m.feed.close()
	}
}

// sync makes the target equal to etcd, whatever it holds, and verifies that.
func (m *mirror) sync(ctx context.Context) error {
	for syncs := 1; ; syncs++ {
		err := m.syncOnce(ctx)
		if !errors.Is(err, errLost) {
			return err
		}
		if syncs == maxSyncs {
			return fmt.Errorf("the copy cannot keep up with etcd, and has started over %d times: %s", syncs, err.Error())
		}
		m.warnOfLoss(err)
	}
}

func (m *mirror) warnOfLoss(cause error) {
	m.target.observer.Warn(fmt.Sprintf("%v: reading all keys again", cause))
}

func (m *mirror) syncOnce(ctx context.Context) (err error) {
	m.close()
	m.applied, m.queues = 0, newQueues()
	if m.feed, err = openFeed(ctx, m.source.conn); err != nil {
		return err
	}
	if err := m.eachPage(ctx, m.fill); err != nil {
		return err
	}
	if err := m.target.lineUp(ctx, m.queues.waiters()); err != nil {
		return err
	}
	// Each key is compared once after this audit, and later audits show that only the mirror has changed it since.
	if err := m.target.audit(ctx); err != nil {
		return err
	}
	return m.eachPage(ctx, m.verify)
}

// eachPage visits etcd's keys, with the span of stored keys that each page stands for, once the mirror is at that page's revision.
func (m *mirror) eachPage(ctx context.Context, visit func(context.Context, span.Span, []*mvccpb.KeyValue) error) error {
	for next := newCursor(); !next.done; {
		page, err := m.source.read(ctx, next.request(0))
		if err != nil {
			return err
		}
		if m.applied == 0 {
			m.applied, m.keys = page.GetHeader().GetRevision(), page.GetCount()
		}
		if err := m.catchUp(ctx, page.GetHeader().GetRevision()); err != nil {
			return err
		}
		keys := next.pass(page)
		if err := visit(ctx, keyspace.Span(keys), page.GetKvs()); err != nil {
			return err
		}
	}
	return nil
}

func (m *mirror) fill(ctx context.Context, keys span.Span, pairs []*mvccpb.KeyValue) error {
	for _, pair := range pairs {
		m.note(pair)
	}
	b := batch{target: m.target}
	if err := m.differences(ctx, keys, pairs, func(w kv.Write) error { return b.add(ctx, w) }); err != nil {
		return err
	}
	m.covered = span.Span{Start: allKeys.Start, End: keys.End}
	return b.commit(ctx)
}

// note takes a key that the target is getting, and reports whether it is a contender.
func (m *mirror) note(pair *mvccpb.KeyValue) bool {
	if pair.GetLease() != 0 {
		m.leases[pair.GetLease()] = true
	}
	return m.queues.put(pair)
}

func (m *mirror) verify(ctx context.Context, keys span.Span, pairs []*mvccpb.KeyValue) error {
	return m.differences(ctx, keys, pairs, func(w kv.Write) error {
		return fmt.Errorf("key %.60q: %w", keyspace.User(w.Key), errDiffers)
	})
}

// differences visits the writes that leave the target with just those pairs in a span.
func (m *mirror) differences(ctx context.Context, keys span.Span, pairs []*mvccpb.KeyValue, visit func(kv.Write) error) (err error) {
	wanted := make([]kv.Write, len(pairs))
	for i, pair := range pairs {
		if wanted[i], err = toWrite(pair); err != nil {
			return err
		}
	}
	// visitWithin visits the next wanted keys that are below the end of s.
	visitWithin := func(s span.Span) error {
		for ; len(wanted) > 0 && s.EndsAfter(wanted[0].Key); wanted = wanted[1:] {
			if err := visit(wanted[0]); err != nil {
				return err
			}
		}
		return nil
	}
	err = m.target.scan(ctx, keys, func(item kv.Item) error {
		if err := visitWithin(span.Span{End: item.Key}); err != nil {
			return err
		}
		if len(wanted) == 0 || !bytes.Equal(wanted[0].Key, item.Key) {
			return visit(kv.Write{Key: item.Key, Delete: true})
		}
		w := wanted[0]
		wanted = wanted[1:]
		if bytes.Equal(w.Value, item.Value) && w.Lease == item.Lease && item.Expires == 0 {
			return nil
		}
		return visit(w)
	})
	if err != nil {
		return err
	}
	return visitWithin(keys)
}

// catchUp applies etcd's changes up to a revision that it has reported, and no later one. Each revision of etcd's has an event.
func (m *mirror) catchUp(ctx context.Context, revision int64) error {
	for m.applied < revision {
		changes, err := m.take(ctx, revision)
		if err != nil {
			return err
		}
		if err := m.apply(ctx, changes); err != nil {
			return err
		}
	}
	return nil
}

// take returns the next changes up to a revision, or as many as one commit may hold.
func (m *mirror) take(ctx context.Context, revision int64) (changes []change, _ error) {
	for size, through := int64(0), m.applied; size < commitBytes && through < revision; {
		c, err := m.feed.take(ctx)
		switch {
		case err != nil:
			return nil, err
		case c.revision > revision:
			return nil, fmt.Errorf("%w, whose watch has passed over revision %d", errLost, revision)
		case c.revision > through:
			changes = append(changes, c)
			size, through = size+c.size, c.revision
		}
	}
	return changes, nil
}
