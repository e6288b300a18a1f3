package etcdfile

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/bits"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"google.golang.org/protobuf/proto"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/expiry"
	"github.com/picketdb/picket/internal/kv"
)

const (
	// etcdRequestBytes is the largest request that etcd takes by default.
	etcdRequestBytes = 1536 << 10
	// ttlBits is the precision of the leases that stand in for deadlines. It keeps them to some thousands, however many keys there are.
	ttlBits = 10
)

// A Sender takes the next part of a file, and may keep it. remaining does not count the hash, which is the last part.
type Sender func(part []byte, remaining int64) error

// Misfits counts the keys that etcd does not treat as Picket does. All of them are in the file.
type Misfits struct {
	// Deadlines have a lease in place of their deadline.
	Deadlines int64
	// InSpaces are in named spaces, which etcd does not serve.
	InSpaces int64
	// Large are too large for etcd to take again, unless its limit is raised.
	Large int64
}

// A Database is a node's view of what is to be written.
type Database interface {
	// Snapshot is kv.Reader's.
	Snapshot(ctx context.Context, read kv.Read) (kv.Snapshot, error)
	// Latest returns the revision that etcd's clients are told.
	Latest(ctx context.Context) (hlc.Timestamp, error)
}

type writer struct {
	Misfits
	snapshot kv.Snapshot
	out      *builder
	// ttls are the leases' times to live, by id. standIns are the ids of those that stand in for deadlines, by time to live.
	ttls, standIns map[int64]int64
}

// Write sends the database, as it is at the call, as a file that etcd restores.
func Write(ctx context.Context, db Database, scratch Scratch, send Sender) (_ Misfits, err error) {
	// It reads at the present, since leases and accounts change without raising the latest revision.
	snapshot, err := db.Snapshot(ctx, kv.Read{At: kv.Now})
	if err != nil {
		return Misfits{}, err
	}
	defer func() { err = errors.Join(err, snapshot.Close()) }()
	w := &writer{snapshot: snapshot, standIns: map[int64]int64{}}
	if w.ttls, err = expiry.TTLs(ctx, snapshot); err != nil {
		return Misfits{}, err
	}
	set, err := accounts.Read(ctx, snapshot)
	if err != nil {
		return Misfits{}, err
	}
	if w.out, err = newBuilder(scratch); err != nil {
		return Misfits{}, err
	}
	defer func() { err = errors.Join(err, w.out.close()) }()
	for _, step := range []func() error{
		func() error { return w.writeSpaces(ctx) },
		func() error { return w.writeKeys(ctx, scratch) },
		func() error { return w.writeRevision(ctx, db) },
		w.writeLeases,
		func() error { return writeAccounts(w.out, set) },
		func() error { return w.out.stream(send) },
	} {
		if err := step(); err != nil {
			return Misfits{}, err
		}
	}
	return w.Misfits, nil
}

// scan passes over the keys whose deadline has come, and whose delete is yet to commit.
func (w *writer) scan(ctx context.Context, keys span.Span, visit func(kv.Item) error) error {
	return kv.Scan(ctx, w.snapshot, kv.Query{Span: keys}, func(item kv.Item) (bool, error) {
		if item.ExpiredAt(w.snapshot.Revision()) {
			return true, nil
		}
		return true, cmp.Or(visit(item), context.Cause(ctx))
	})
}

func (w *writer) writeSpaces(ctx context.Context) error {
	return w.scan(ctx, span.Prefix(spacePrefix), func(item kv.Item) error {
		w.InSpaces++
		return w.out.put(spaceBucket, slices.Clone(item.Key[len(spacePrefix):]), append(keyspace.Number(int64(item.Expires)), item.Value...))
	})
}

func (w *writer) writeKeys(ctx context.Context, scratch Scratch) (err error) {
	versions := newSorter(scratch)
	defer func() { err = errors.Join(err, versions.close()) }()
	var count int64
	err = w.scan(ctx, keyspace.Span(span.Span{}), func(item kv.Item) error {
		lease, err := w.leaseOf(item)
		if err != nil {
			return err
		}
		value, err := proto.Marshal(&mvccpb.KeyValue{
			Key: keyspace.User(item.Key), Value: item.Value, Lease: lease,
			CreateRevision: int64(item.Created), ModRevision: int64(item.Revision), Version: item.Count,
		})
		if err != nil {
			return err
		}
		if len(value) > etcdRequestBytes {
			w.Large++
		}
		count++
		return versions.add(versionKey(int64(item.Revision), count), value)
	})
	if err != nil {
		return err
	}
	return versions.each(ctx, func(key, value []byte) error { return w.out.put(keyBucket, key, value) })
}

// leaseOf returns the lease that a key has in the file, and sees to it that the file has that lease.
func (w *writer) leaseOf(item kv.Item) (int64, error) {
	if item.Expires != 0 {
		w.Deadlines++
	}
	id := int64(item.Lease)
	switch {
	case id != 0:
		w.ttls[id] = max(w.ttls[id], expiry.MinTTL) // see expiry.TTLAt for a key whose lease is missing
		return id, nil
	case item.Expires == 0:
		return 0, nil
	}
	ttl := ttlFor(item.Expires.Sub(w.snapshot.Revision()))
	for w.standIns[ttl] == 0 {
		lease, err := expiry.NewLease(0, ttl)
		if err != nil {
			return 0, err
		}
		if _, taken := w.ttls[lease.ID]; !taken {
			w.ttls[lease.ID], w.standIns[ttl] = lease.TTL, lease.ID
		}
	}
	return w.standIns[ttl], nil
}

// ttlFor rounds up, so that no key ends early.
func ttlFor(left time.Duration) int64 {
	seconds := int64((left + time.Second - 1) / time.Second)
	step := int64(1) << max(0, bits.Len64(uint64(seconds))-ttlBits)
	return (seconds + step - 1) / step * step
}

// writeRevision sets etcd's current revision, and compacts to it. It must be above the last write's: etcd serves a watch
// from the compacted revision, and that would lack the write's deletes.
func (w *writer) writeRevision(ctx context.Context, db Database) error {
	// It asks after the keys have been read, when all of them are durable, and so at or below the answer.
	latest, err := db.Latest(ctx)
	if err != nil {
		return err
	}
	revision := int64(min(latest, w.snapshot.Revision())) + 1
	return errors.Join(
		// etcdutl takes the revision from the last version, both to show it and to bump it. This one deletes the empty key, which no client can see.
		w.out.put(keyBucket, append(versionKey(revision, 0), deleteMark), []byte{}),
		w.out.put(metaBucket, []byte(compactionDoneKey), versionKey(revision, 0)),
		w.out.put(metaBucket, []byte(compactionBegunKey), versionKey(revision, 0)),
	)
}

func (w *writer) writeLeases() error {
	byKey := func(a, b int64) int { return cmp.Compare(uint64(a), uint64(b)) }
	for _, id := range slices.SortedFunc(maps.Keys(w.ttls), byKey) {
		if err := w.out.putMessage(leaseBucket, keyspace.Number(id), &leasepb.Lease{ID: id, TTL: w.ttls[id]}); err != nil {
			return err
		}
	}
	return nil
}
