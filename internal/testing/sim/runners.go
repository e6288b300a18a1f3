package sim

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// A runner carries out a plan. It starts a new operation for each attempt.
type runner func(ctx context.Context, p plan, attempt func(snapshot int64) *operation) (revision int64, err error)

// A door lends a database to fn, for one request.
type door func(ctx context.Context, fn func(context.Context, *picket.DB) error) error

// dialled is the door of a client of the nodes.
func (s *simulation) dialled(name string) door {
	var db *picket.DB
	return func(ctx context.Context, fn func(context.Context, *picket.DB) error) (err error) {
		if db == nil {
			if db, err = s.Dial(ctx, name, picket.WithUser(accounts.Root, RootPassword)); err != nil {
				return err
			}
		}
		return fn(ctx, db)
	}
}

// embedded is the door of a goroutine of the application on a machine.
func embedded(m *Machine) door {
	return func(ctx context.Context, fn func(context.Context, *picket.DB) error) error {
		return m.within(ctx, func(ctx context.Context, p *process) error { return fn(ctx, p.db.Load()) })
	}
}

// viaAPI goes through the public API. An Update may be shown writes that are then lost.
func viaAPI(through door) runner {
	return func(ctx context.Context, p plan, attempt func(int64) *operation) (revision int64, err error) {
		// Update keeps its snapshot private until the end, so some reads go that way too.
		update := p.writes() || len(p.reads) == 2
		var (
			tx *picket.Tx
			o  *operation
		)
		work := func(next *picket.Tx) error {
			tx, o = next, attempt(next.Revision())
			o.stale, o.speculative = p.stale != nil, update
			return o.performIn(tx, p)
		}
		err = through(ctx, func(ctx context.Context, db *picket.DB) error {
			switch {
			case p.stale != nil:
				return db.View(ctx, work, p.stale)
			case !update:
				return db.View(ctx, work)
			}
			err := db.Update(ctx, work)
			if unknown, ok := errors.AsType[*picket.UnknownError](err); ok {
				asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
				defer cancel()
				o.answers = append(o.answers, ask(asking, db, unknown))
			}
			return err
		})
		if err != nil {
			return 0, err
		}
		return tx.Revision(), nil
	}
}

var errUnread = errors.New("it did not get to its commit")

func (o *operation) performIn(tx *picket.Tx, p plan) (err error) {
	defer func() {
		if err != nil {
			err = errors.Join(errUnread, err)
		}
	}()
	if p.scan != nil {
		if err := o.scan(tx, *p.scan); err != nil {
			return err
		}
	}
	err = o.perform(p, func(key string) (string, error) {
		value, err := tx.Get([]byte(key))
		if errors.Is(err, picket.ErrNotFound) {
			err = nil
		}
		return string(value), err
	})
	for _, key := range sortedKeys(o.writes) {
		if o.writes[key] == "" {
			err = errors.Join(err, tx.Delete([]byte(key)))
		} else {
			err = errors.Join(err, tx.Put([]byte(key), []byte(o.writes[key])))
		}
	}
	if err != nil || p.clear == "" {
		return err
	}
	return o.clear(tx, picket.Prefix([]byte(p.clear)))
}

// scan notes as read each tracked key that the scan has passed, also those that it did not find.
func (o *operation) scan(tx *picket.Tx, s scan) error {
	items, ahead := tx.Scan(s.keys), slices.Clone(tracked)
	ahead = slices.DeleteFunc(ahead, func(key string) bool { return !span.Span(s.keys).Contains([]byte(key)) })
	if s.reverse {
		items = tx.ScanReverse(s.keys)
		slices.Reverse(ahead)
	}
	found := 0
	for item, err := range items {
		if err != nil {
			return err
		}
		i := slices.Index(ahead, string(item.Key))
		if i < 0 {
			continue
		}
		o.readAsEmpty(ahead[:i])
		o.reads[ahead[i]], ahead = string(item.Value), ahead[i+1:]
		found++
		if found == s.limit {
			return nil
		}
	}
	o.readAsEmpty(ahead)
	return nil
}

func (o *operation) readAsEmpty(keys []string) {
	for _, key := range keys {
		o.reads[key] = ""
	}
}

func (o *operation) clear(tx *picket.Tx, keys picket.Range) error {
	if err := o.scan(tx, scan{keys: keys}); err != nil {
		return err
	}
	for key, value := range o.reads {
		if value != "" && span.Span(keys).Contains([]byte(key)) {
			o.writes[key] = ""
		}
	}
	return tx.DeleteRange(keys)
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
		r.Writes = append(r.Writes, kv.Write{Key: []byte(key), Value: []byte(o.writes[key]), Delete: o.writes[key] == ""})
	}
	return r
}
