package etcdimport

import (
	"context"
	"fmt"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/kv"
)

// A step is one revision of etcd's, as far as the target has its keys yet.
type step struct {
	revision int64
	writes   []kv.Write
	size     int
	// arrivals are the stored keys of the contenders that it creates.
	arrivals []string
}

// apply commits changes. It puts several in one commit, or it would fall behind on a slow bucket, but splits none.
func (m *mirror) apply(ctx context.Context, changes []change) error {
	var steps []step
	lastDelete := map[string]int64{}
	for _, c := range changes {
		s, err := m.toStep(c)
		if err != nil {
			return err
		}
		for _, w := range s.writes {
			if w.Delete {
				lastDelete[string(w.Key)] = c.revision
			}
		}
		steps = append(steps, s)
	}
	g := newGroup(m.target)
	for _, s := range steps {
		// A contender that is gone again by the end needs no place. So a busy lock costs no more commits than it has waiters.
		var staying []string
		for _, key := range s.arrivals {
			if lastDelete[key] < s.revision {
				staying = append(staying, key)
			}
		}
		s.arrivals = staying
		if err := g.add(ctx, s); err != nil {
			return err
		}
	}
	if err := g.commit(ctx); err != nil {
		return err
	}
	m.applied = changes[len(changes)-1].revision
	return nil
}

func (m *mirror) toStep(c change) (step, error) {
	s := step{revision: c.revision}
	for _, event := range c.events {
		pair, isDelete := event.GetKv(), event.GetType() == mvccpb.Event_DELETE
		switch {
		case isDelete:
			m.keys--
		case pair.GetVersion() == 1:
			m.keys++
		}
		if !isDelete {
			m.lastPut = pair
		}
		w := kv.Write{Key: keyspace.Stored(pair.GetKey()), Delete: true}
		if !m.covered.Contains(w.Key) {
			continue
		}
		if isDelete {
			m.queues.delete(pair.GetKey())
		} else {
			var err error
			if w, err = toWrite(pair); err != nil {
				return s, err
			}
			contends := m.note(pair)
			if contends && pair.GetVersion() == 1 {
				s.arrivals = append(s.arrivals, string(w.Key))
			}
		}
		s.writes = append(s.writes, w)
		s.size += sizeOf(w)
	}
	return s, nil
}

// A group is the steps that share a commit.
type group struct {
	batch   batch
	line    line
	deleted map[string]bool
}

func newGroup(t *target) *group {
	return &group{batch: batch{target: t}, line: newLine(), deleted: map[string]bool{}}
}

// admits is false if a contender of the step would share its create revision with one before it, or keep that of its own last life.
func (g *group) admits(s step) bool {
	for _, key := range s.arrivals {
		if g.deleted[key] || g.line.ahead(key) > 0 {
			return false
		}
	}
	return g.batch.size+s.size <= commitBytes
}

func (g *group) add(ctx context.Context, s step) error {
	if !g.admits(s) {
		if err := g.commit(ctx); err != nil {
			return err
		}
	}
	if s.size > kv.MaxTxSize {
		return g.addInParts(ctx, s)
	}
	for _, key := range s.arrivals {
		g.line.join(key)
	}
	for _, w := range s.writes {
		if w.Delete {
			g.deleted[string(w.Key)] = true
		}
		g.batch.hold(w)
	}
	return nil
}

// addInParts is for what no transaction can hold, such as the delete of over a million keys.
func (g *group) addInParts(ctx context.Context, s step) error {
	g.batch.target.observer.Warn(fmt.Sprintf("etcd's revision %d changes %d keys, which is too much for one transaction, so it takes several", s.revision, len(s.writes)))
	for _, w := range s.writes {
		if err := g.batch.add(ctx, w); err != nil {
			return err
		}
	}
	return g.commit(ctx)
}

func (g *group) commit(ctx context.Context) error {
	err := g.batch.commit(ctx)
	*g = *newGroup(g.batch.target)
	return err
}
