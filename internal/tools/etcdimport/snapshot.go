package etcdimport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/tools/etcdfile"
)

// syncSpaces starts the names of package reconcile's spaces. They are about one database's own revisions, and false in another.
const syncSpaces = "sync."

// A Snapshot is a file of etcd's that has been read through, so that nothing in it can stop an import halfway.
type Snapshot struct {
	file *etcdfile.File
	keys *etcdfile.Keys
	ttls map[int64]int64
	set  accounts.Set
	// orphans have a lease that the file lacks, and ofSync are in syncSpaces.
	orphans, ofSync int
}

// OpenSnapshot needs no database. The caller closes the result, and then the file.
func OpenSnapshot(ctx context.Context, in io.ReaderAt, size int64, scratch etcdfile.Scratch) (_ *Snapshot, err error) {
	s := new(Snapshot)
	if s.file, err = etcdfile.Open(ctx, in, size); err != nil {
		return nil, err
	}
	if s.ttls, err = s.file.TTLs(ctx); err != nil {
		return nil, err
	}
	if s.set, err = s.file.Accounts(ctx); err != nil {
		return nil, err
	}
	if s.keys, err = s.file.Keys(ctx, scratch); err != nil {
		return nil, err
	}
	if err := s.check(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Snapshot) check(ctx context.Context) error {
	err := s.keys.Each(ctx, func(pair *mvccpb.KeyValue) error {
		if s.isOrphan(pair) {
			s.orphans++
		}
		_, err := toWrite(pair)
		return err
	})
	if err != nil {
		return err
	}
	return s.file.EachInSpace(ctx, func(space string, w kv.Write) error {
		if strings.HasPrefix(space, syncSpaces) {
			s.ofSync++
		}
		return kv.CheckStored(w.Key, w.Value)
	})
}

func (s *Snapshot) isOrphan(pair *mvccpb.KeyValue) bool {
	_, granted := s.ttls[pair.GetLease()]
	return pair.GetLease() != 0 && !granted
}

// Close frees its temporary file.
func (s *Snapshot) Close() error { return s.keys.Close() }

// Import fills a database that is empty, and verifies it.
func (s *Snapshot) Import(ctx context.Context, db kv.Transactor, observer Observer) (_ Copied, err error) {
	t := &target{db: db, observer: observer}
	defer func() { err = t.explain(err) }()
	if err := t.requireEmpty(ctx); err != nil {
		return Copied{}, err
	}
	s.warn(observer)
	copied := Copied{Revision: s.keys.Revision}
	if copied.Keys, err = t.load(ctx, s.eachKey); err != nil {
		return Copied{}, err
	}
	if err := s.loadSpaces(ctx, t); err != nil {
		return Copied{}, err
	}
	if err := t.seal(ctx, s.ttls, &s.set); err != nil {
		return Copied{}, err
	}
	copied.count(s.ttls, s.set)
	return copied, nil
}

func (s *Snapshot) warn(observer Observer) {
	if !s.file.Hashed {
		observer.Warn("the file has no hash, so damage within a value would not show; " +
			"a member's own file also lacks the last writes, unless etcd was stopped cleanly before it was copied")
	}
	if s.orphans > 0 {
		observer.Warn(fmt.Sprintf("keys that name a lease which the file lacks get none, and so stay, as they would in etcd (%d of them)", s.orphans))
	}
	if s.ofSync > 0 {
		observer.Warn(fmt.Sprintf("left out the records of picket sync (%d keys), which hold only for the database that they came from", s.ofSync))
	}
}

func (s *Snapshot) eachKey(ctx context.Context, visit func(*mvccpb.KeyValue) error) error {
	return s.keys.Each(ctx, func(pair *mvccpb.KeyValue) error {
		if s.isOrphan(pair) {
			pair.Lease = 0
		}
		return visit(pair)
	})
}

func (s *Snapshot) loadSpaces(ctx context.Context, t *target) error {
	b := batch{target: t}
	err := s.file.EachInSpace(ctx, func(space string, w kv.Write) error {
		if strings.HasPrefix(space, syncSpaces) {
			return nil
		}
		return b.add(ctx, w)
	})
	if err != nil {
		return err
	}
	return b.commit(ctx)
}
