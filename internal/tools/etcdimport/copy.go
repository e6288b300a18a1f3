package etcdimport

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/picketdb/picket/internal/kv"
)

// copyPatience is how long a copy waits for an etcd that has stopped answering.
const copyPatience = 30 * time.Second

type copier struct {
	Copied
	source *Source
	target *target
	ttls   map[int64]int64
}

// Copy copies etcd at one revision into a database that is empty, and verifies the copy.
func (s *Source) Copy(ctx context.Context, db kv.Transactor, observer Observer) (Copied, error) {
	s.conn.patience, s.conn.warn = copyPatience, observer.Warn
	c := &copier{source: s, target: &target{db: db, observer: observer}}
	err := c.run(ctx)
	return c.Copied, c.target.explain(err)
}

func (c *copier) run(ctx context.Context) (err error) {
	if err := c.target.requireEmpty(ctx); err != nil {
		return err
	}
	// The leases are asked for at once, since nothing may be renewing them.
	if c.ttls, err = c.source.ttls(ctx); err != nil {
		return err
	}
	c.Keys, err = c.target.load(ctx, c.eachKey)
	if errors.Is(err, rpctypes.ErrGRPCCompacted) {
		c.target.observer.Warn(fmt.Sprintf("etcd compacted revision %d during the copy, which goes on to a later one", c.Revision))
		err = c.overtake(ctx)
	}
	if err != nil {
		return err
	}
	accounts := &accountCopy{source: c.source}
	if err := accounts.refresh(ctx); err != nil {
		return err
	}
	c.AccountsLeftOut = accounts.leftOut
	if err := c.target.seal(ctx, c.ttls, &accounts.set); err != nil {
		return err
	}
	c.count(c.ttls, accounts.set)
	c.Behind = c.source.behind(ctx, c.Revision)
	return nil
}

// eachKey is a keyList. Its first page fixes the revision of all the others.
func (c *copier) eachKey(ctx context.Context, visit func(*mvccpb.KeyValue) error) error {
	var counted, given int64
	for next := newCursor(); !next.done; {
		page, err := c.source.read(ctx, next.request(c.Revision))
		if err != nil {
			return err
		}
		if c.Revision == 0 {
			c.Revision, counted = page.GetHeader().GetRevision(), page.GetCount()
		}
		for _, pair := range page.GetKvs() {
			if err := c.noteLease(ctx, pair.GetLease()); err != nil {
				return err
			}
			if err := visit(pair); err != nil {
				return err
			}
			given++
		}
		next.pass(page)
	}
	if given != counted {
		return fmt.Errorf("etcd counted %d keys, and gave %d", counted, given)
	}
	return nil
}

// noteLease keeps a key's lease even if that has just ended, or nothing would ever delete the key. It then gets the least time.
func (c *copier) noteLease(ctx context.Context, id int64) (err error) {
	if _, known := c.ttls[id]; id != 0 && !known {
		c.ttls[id], err = c.source.ttl(ctx, id)
	}
	return err
}

// overtake finishes the keys with a mirror, which needs no old revision.
func (c *copier) overtake(ctx context.Context) error {
	m := newMirror(c.source, c.target)
	defer m.close()
	if err := m.sync(ctx); err != nil {
		return err
	}
	c.Keys, c.Revision = m.keys, m.applied
	for id := range m.leases {
		if err := c.noteLease(ctx, id); err != nil {
			return err
		}
	}
	return nil
}
