package etcdimport

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kv"
)

const (
	// pollInterval is how often a follow asks for etcd's revision, and applies all up to it.
	pollInterval = 100 * time.Millisecond
	// tendInterval is how often it sees to what raises no event.
	tendInterval = 5 * time.Second
	// Quiet is how long etcd must go without a write for a follow to finish.
	Quiet = 2 * time.Second
	// maxChecks is how often a finish waits for Quiet. It waits again if keys were only deleted, as they are when the leases of stopped writers run out.
	maxChecks = 5
)

// An Operator decides when a follow ends.
type Operator interface {
	Observer
	// CaughtUp reports that the database has been verified, and has all of etcd's keys as of a moment ago.
	CaughtUp(keys, revision int64)
	// WantsToFinish takes a request to finish, if one has been made. It does not wait.
	WantsToFinish() bool
	// StillWritten refuses such a request, with the evidence. The follow goes on.
	StillWritten(evidence string)
}

type follower struct {
	*mirror
	operator Operator
	accounts *accountCopy
	// finishing is set from a request to its answer, which a sync may come between.
	finishing bool
}

// Follow copies etcd into a database that is empty, and keeps it up to date until the operator wants to finish and etcd is quiet.
// If it succeeds, the database has all that etcd had at the end of that quiet.
func (s *Source) Follow(ctx context.Context, db kv.Transactor, operator Operator) (_ Copied, err error) {
	s.conn.patience, s.conn.warn = forever, operator.Warn
	t := &target{db: db, observer: operator}
	defer func() { err = t.explain(err) }()
	if err := t.requireEmpty(ctx); err != nil {
		return Copied{}, err
	}
	f := &follower{mirror: newMirror(s, t), operator: operator, accounts: &accountCopy{source: s}}
	defer f.close()
	if err := f.accounts.refresh(ctx); err != nil {
		return Copied{}, err
	}
	for {
		if err := f.sync(ctx); err != nil {
			return Copied{}, err
		}
		ttls, err := f.follow(ctx)
		if err == nil {
			return f.finish(ctx, ttls)
		}
		if !errors.Is(err, errLost) {
			return Copied{}, err
		}
		f.warnOfLoss(err)
	}
}

// follow returns etcd's leases once it has found it quiet.
func (f *follower) follow(ctx context.Context) (ttls map[int64]int64, _ error) {
	if err := f.tend(ctx); err != nil {
		return nil, err
	}
	if !f.finishing {
		f.operator.CaughtUp(f.keys, f.applied)
	}
	for {
		if err := f.keepUp(ctx); err != nil {
			return nil, err
		}
		ttls, evidence, err := f.awaitQuiet(ctx)
		if err != nil || evidence == "" {
			return ttls, err
		}
		f.finishing = false
		f.operator.StillWritten(evidence)
	}
}

// keepUp returns when the operator wants to finish.
func (f *follower) keepUp(ctx context.Context) error {
	for tended := time.Now(); ; {
		f.finishing = f.finishing || f.operator.WantsToFinish()
		if f.finishing {
			return nil
		}
		work := f.advance
		if time.Since(tended) >= tendInterval {
			work, tended = f.tend, time.Now()
		}
		if err := work(ctx); err != nil {
			return err
		}
		if err := wait.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}

// advance applies all that etcd has acknowledged.
func (f *follower) advance(ctx context.Context) error {
	revision, err := f.source.revision(ctx)
	if err != nil {
		return err
	}
	return f.catchUp(ctx, revision)
}

// tend is advance, and also does ahead of time what would otherwise lengthen the pause.
func (f *follower) tend(ctx context.Context) error {
	if err := f.accounts.refreshIfChanged(ctx); err != nil {
		return err
	}
	live, err := f.source.leases(ctx)
	if err != nil {
		return err
	}
	var ended []int64
	for id := range f.leases {
		if !live[id] {
			ended = append(ended, id)
			delete(f.leases, id)
		}
	}
	// This brings the deletes of their keys. An id that has been granted again comes back with its next key.
	if err := f.advance(ctx); err != nil {
		return err
	}
	if err := f.target.prune(ctx, ended); err != nil {
		return err
	}
	return f.target.audit(ctx)
}

// awaitQuiet returns etcd's leases if nothing has changed in it for Quiet, and otherwise evidence of what has.
func (f *follower) awaitQuiet(ctx context.Context) (ttls map[int64]int64, evidence string, err error) {
	for range maxChecks {
		if err := f.tend(ctx); err != nil {
			return nil, "", err
		}
		revision, since := f.applied, time.Now()
		if ttls, err = f.takeStock(ctx); err != nil {
			return nil, "", err
		}
		if err := wait.Sleep(ctx, Quiet-time.Since(since)); err != nil {
			return nil, "", err
		}
		evidence, err = f.writtenSince(ctx, revision, ttls)
		if err != nil || evidence != "" || f.applied == revision {
			return ttls, evidence, err
		}
	}
	return nil, "keys are being deleted, by a client or as their leases run out", nil
}

// takeStock reads what no event tells of, and checks by etcd's count of its keys that no event has been missed.
func (f *follower) takeStock(ctx context.Context) (ttls map[int64]int64, err error) {
	counted, err := f.source.read(ctx, &pb.RangeRequest{Key: lowestKey, RangeEnd: lowestKey, CountOnly: true})
	if err != nil {
		return nil, err
	}
	if counted.GetHeader().GetRevision() == f.applied && counted.GetCount() != f.keys {
		return nil, fmt.Errorf("%w, which add up to %d keys where it has %d", errLost, f.keys, counted.GetCount())
	}
	if err := f.accounts.refreshIfChanged(ctx); err != nil {
		return nil, err
	}
	// Each is asked for afresh, since an id may have been revoked and granted again for another time.
	return f.source.ttls(ctx)
}

// writtenSince returns evidence of a writer, if there is any. It leaves the mirror at a revision that it has read last of all.
func (f *follower) writtenSince(ctx context.Context, revision int64, ttls map[int64]int64) (evidence string, _ error) {
	// With no stamp to show a change during the quiet, only accounts that are fetched after it are etcd's last.
	if !f.accounts.stamp.known {
		if err := f.accounts.refresh(ctx); err != nil {
			return "", err
		}
	}
	stamp, err := f.source.accountStamp(ctx)
	if err != nil {
		return "", err
	}
	live, err := f.source.leases(ctx)
	if err != nil {
		return "", err
	}
	if err := f.advance(ctx); err != nil {
		return "", err
	}
	if f.lastPut.GetModRevision() > revision {
		return fmt.Sprintf("%.200q was put at revision %d", f.lastPut.GetKey(), f.lastPut.GetModRevision()), nil
	}
	for id := range live {
		if _, known := ttls[id]; !known {
			return fmt.Sprintf("the lease %x was granted", id), nil
		}
	}
	if stamp != f.accounts.stamp {
		return "its users or roles were changed", nil
	}
	// A lease that has ended meanwhile had no key, or the revision would have moved.
	maps.DeleteFunc(ttls, func(id, _ int64) bool { return !live[id] && !f.leases[id] })
	return "", nil
}

func (f *follower) finish(ctx context.Context, ttls map[int64]int64) (Copied, error) {
	f.close()
	if err := f.target.audit(ctx); err != nil {
		return Copied{}, err
	}
	copied := Copied{Keys: f.keys, Revision: f.applied, AccountsLeftOut: f.accounts.leftOut}
	if err := f.target.seal(ctx, ttls, &f.accounts.set); err != nil {
		return Copied{}, err
	}
	copied.count(ttls, f.accounts.set)
	copied.Behind = f.source.behind(ctx, f.applied)
	return copied, nil
}
