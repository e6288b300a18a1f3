package etcdimport

import (
	"bytes"
	"context"
	"crypto/sha256"
	"hash"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/kv"
)

// A keyList visits all keys of one revision, in order.
type keyList func(ctx context.Context, visit func(*mvccpb.KeyValue) error) error

// load writes the keys into a target that has none, reads them back, and returns how many there are.
func (t *target) load(ctx context.Context, each keyList) (keys int64, _ error) {
	b, given, queues := batch{target: t}, sha256.New(), newQueues()
	err := each(ctx, func(pair *mvccpb.KeyValue) error {
		w, err := toWrite(pair)
		if err != nil {
			return err
		}
		keys++
		digest(given, w.Key, w.Value, w.Lease)
		queues.put(pair)
		return b.add(ctx, w)
	})
	if err != nil {
		return 0, err
	}
	if err := b.commit(ctx); err != nil {
		return 0, err
	}
	if err := t.lineUp(ctx, queues.waiters()); err != nil {
		return 0, err
	}
	found := sha256.New()
	err = t.scan(ctx, allKeys, func(item kv.Item) error {
		digest(found, item.Key, item.Value, item.Lease)
		return nil
	})
	if err == nil && !bytes.Equal(found.Sum(nil), given.Sum(nil)) {
		err = errDiffers
	}
	return keys, err
}

// digest adds a key to a hash. Each part comes with its length, so no two lists of keys give the same bytes.
func digest(h hash.Hash, key, value []byte, lease uint64) {
	h.Write(keyspace.Number(int64(lease)))
	for _, part := range [][]byte{key, value} {
		h.Write(keyspace.Number(int64(len(part))))
		h.Write(part)
	}
}
