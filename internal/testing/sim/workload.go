package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kv"
)

// Each cell has three lists and a register. Every value that is written is unique.
var (
	lists     = []string{"a1", "a2", "a3", "b1", "b2", "b3", "c1", "c2", "c3", "d1", "d2", "d3"}
	registers = []string{"a=", "b=", "c=", "d="}
)

const operationTimeout = 20 * time.Second

// A plan is a transaction before it runs.
type plan struct {
	reads, appends []string
	scan           bool // it reads every key in one range
	blind          []string
}

func (p plan) writes() bool { return len(p.appends) > 0 || len(p.blind) > 0 }

// A runner carries out a plan. It starts a new operation for each attempt.
type runner func(ctx context.Context, p plan, attempt func(snapshot int64) *operation) (revision int64, err error)

// perform does a plan's reads through get, and notes its writes.
func (o *operation) perform(p plan, get func(key string) (string, error)) error {
	for _, key := range slices.Concat(p.reads, p.appends) {
		value, err := get(key)
		if err != nil {
			return err
		}
		o.reads[key] = value
	}
	for _, key := range p.appends {
		o.writes[key] = strings.TrimSpace(o.reads[key] + " " + o.id)
	}
	for _, key := range p.blind {
		o.writes[key] = o.id
	}
	return nil
}

// dialled goes through the public API, as a client that makes its own ids.
func (s *simulation) dialled(name string) runner {
	var db *picket.DB
	return func(ctx context.Context, p plan, attempt func(int64) *operation) (_ int64, err error) {
		if db == nil {
			if db, err = s.Dial(ctx, name); err != nil {
				return 0, err
			}
		}
		var last *picket.Tx
		fn := func(tx *picket.Tx) error {
			last = tx
			return performIn(tx, p, attempt(tx.Revision()))
		}
		// Update keeps its snapshot private until the end, so some reads go that way too.
		if p.writes() || len(p.reads) == 2 {
			err = db.Update(ctx, fn)
		} else {
			err = db.View(ctx, fn)
		}
		if err != nil {
			return 0, err
		}
		return last.Revision(), nil
	}
}

var errUnread = errors.New("it did not get to its commit")

func performIn(tx *picket.Tx, p plan, o *operation) error {
	if p.scan {
		found := map[string]string{}
		for item, err := range tx.Scan(picket.Range{}) {
			if err != nil {
				return errors.Join(errUnread, err)
			}
			found[string(item.Key)] = string(item.Value)
		}
		for _, key := range slices.Concat(lists, registers) {
			o.reads[key] = found[key]
		}
	}
	err := o.perform(p, func(key string) (string, error) {
		value, err := tx.Get([]byte(key))
		if errors.Is(err, picket.ErrNotFound) {
			err = nil
		}
		return string(value), err
	})
	for key, value := range o.writes {
		err = errors.Join(err, tx.Put([]byte(key), []byte(value)))
	}
	if err != nil {
		return errors.Join(errUnread, err)
	}
	return nil
}

// resident works inside a node, whose own coordinator makes the ids.
func resident(m *Machine) runner {
	return func(ctx context.Context, p plan, attempt func(int64) *operation) (int64, error) {
		var at hlc.Timestamp
		err := m.within(ctx, func(ctx context.Context, process *process) error {
			member := process.member.Load()
			snapshot, err := member.Snapshot(ctx, kv.Read{At: kv.Now, DeferReveal: p.writes()})
			if err != nil {
				return err
			}
			at = snapshot.Revision()
			o := attempt(int64(at))
			err = o.perform(p, func(key string) (string, error) {
				item, err := snapshot.Get(ctx, []byte(key))
				return string(item.Value), err
			})
			if err != nil {
				return errors.Join(errUnread, err)
			} else if p.writes() {
				at, err = member.Commit(ctx, o.request())
			}
			return err
		})
		return int64(at), err
	}
}

func (o *operation) request() kv.Request {
	r := kv.Request{Age: o.at(), Snapshot: o.at()}
	for _, key := range sortedKeys(o.reads) {
		r.Reads = append(r.Reads, span.Point([]byte(key)))
	}
	for _, key := range sortedKeys(o.writes) {
		r.Writes = append(r.Writes, kv.Write{Key: []byte(key), Value: []byte(o.writes[key])})
	}
	return r
}

type worker struct {
	history *history
	name    string
	run     runner
}

func (s *simulation) newWorker(name string, run runner) worker { return worker{s.history, name, run} }

func (w worker) do(ctx context.Context, p plan) error {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	var last *operation
	start := w.history.now()
	revision, err := w.run(ctx, p, func(snapshot int64) *operation {
		if last != nil {
			w.history.finish(last, 0, picket.ErrRolledBack)
		}
		last = w.history.begin(w.name, start, snapshot)
		return last
	})
	if last != nil {
		w.history.finish(last, revision, err)
	}
	return err
}

func (w worker) appendEverywhere(ctx context.Context) error {
	return w.do(ctx, plan{appends: []string{"a1", "b1", "c1", "d1"}})
}

func drawPlan(d *dice) (p plan) {
	pick := func(keys []string, n int) (picked []string) {
		for range n {
			picked = append(picked, keys[d.below(len(keys))])
		}
		return picked
	}
	switch roll := d.below(100); {
	case roll < 45:
		return plan{reads: pick(lists, d.below(4)), appends: pick(lists, 1+d.below(2))}
	case roll < 60:
		return plan{reads: pick(lists, 1+d.below(3))}
	case roll < 65:
		return plan{scan: true, reads: pick(lists, 1)}
	case roll < 80:
		return plan{blind: pick(registers, 1+d.below(3))}
	}
	return plan{reads: pick(registers, 1)}
}

func (s *simulation) startWork(ctx context.Context, group *sync.WaitGroup) {
	var workers []worker
	for i, m := range s.Machines {
		name := fmt.Sprint("client", i+1)
		workers = append(workers, s.newWorker(name, s.dialled(name)), s.newWorker(m.Name, resident(m)), s.newWorker(m.Name+"-etcd", viaEtcd(m)))
	}
	s.rent(ctx, group)
	for i, w := range workers {
		d := newDice(s.seed, uint64(10+i))
		group.Go(func() {
			for wait.Sleep(ctx, d.between(0, 800*time.Millisecond)>>d.below(4)) == nil {
				_ = w.do(s.ctx, drawPlan(d)) // the history has it
			}
		})
	}
}

// A watch is what one watcher has been given.
type watch struct {
	keys    span.Span
	commits []picket.Commit
}

func (s *simulation) startWatches(ctx context.Context, group *sync.WaitGroup) []*watch {
	watches := []*watch{{}, {keys: span.Span{Start: []byte("b2"), End: []byte("c2")}}}
	for i, w := range watches {
		group.Go(func() {
			var after int64
			for wait.Sleep(ctx, 500*time.Millisecond) == nil {
				db, err := s.Dial(ctx, fmt.Sprint("watcher", i+1))
				if err != nil {
					continue
				}
				for commit, err := range db.Watch(ctx, picket.Range(w.keys), picket.AfterRevision(after)) {
					if err == nil {
						w.commits, after = append(w.commits, commit), commit.Revision
						s.history.sighted(commit.Revision)
					}
				}
			}
		})
	}
	return append(watches, s.watchViaEtcd(ctx, group))
}
