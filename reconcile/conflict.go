package reconcile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/picketdb/picket"
)

// A Conflict is a key that was written at several sites, each knowing nothing of the others' writes.
type Conflict struct {
	Key []byte
	// Versions are two or more, and all differ. The first is the one that the key shows.
	Versions []Version
}

// A Version is a value or a delete.
type Version struct {
	Value   []byte
	Deleted bool
}

// A Merge settles a conflict, with one of its versions or a new one. It runs inside a transaction, so it may
// run again and must have no other effects. Two sites that settle on the same version do not conflict again.
type Merge func(Conflict) (Version, error)

var (
	// ErrLeave is how a Merge leaves a conflict for someone else, and lets the sync go on.
	ErrLeave = errors.New("the conflict is left as it is")
	// ErrNoConflict reports that there is nothing to resolve.
	ErrNoConflict = errors.New("it is not in conflict")
)

// Conflicts yields those in r, in the order of their keys and on one snapshot.
func Conflicts(ctx context.Context, db *picket.DB, r picket.Range) iter.Seq2[Conflict, error] {
	return func(yield func(Conflict, error) bool) {
		stopped := false
		s, err := openSite(ctx, db)
		if err == nil {
			err = db.View(ctx, func(tx *picket.Tx) error {
				return s.eachConflict(tx, r, func(c Conflict) bool {
					stopped = !yield(c, nil)
					return !stopped
				})
			})
		}
		if err != nil && !stopped {
			yield(Conflict{}, err)
		}
	}
}

func (s *site) eachConflict(tx *picket.Tx, r picket.Range, yield func(Conflict) bool) error {
	for item, err := range tx.Space(conflictSpace).Scan(r) {
		if err != nil {
			return err
		}
		for e, err := range s.entries(tx, [][]byte{item.Key}) {
			// An application may have written what the other version says.
			if err != nil || e.inConflict() && !yield(e.conflict()) {
				return err
			}
		}
	}
	return nil
}

func (e *entry) conflict() Conflict {
	c := Conflict{Key: bytes.Clone(e.key)}
	for _, content := range e.contents() {
		c.Versions = append(c.Versions, Version{bytes.Clone(e.values[content]), content == deleted})
	}
	return c
}

// Resolve settles the conflict on a key as merge says. Later syncs spread that to the other sites.
// If merge returns an error, nothing is written.
func Resolve(ctx context.Context, db *picket.DB, key []byte, merge Merge) error {
	s, err := openSite(ctx, db)
	if err != nil {
		return err
	}
	return db.Update(ctx, func(tx *picket.Tx) (err error) {
		for e, loadErr := range s.entries(tx, [][]byte{key}) {
			if err = loadErr; err == nil {
				_, err = s.settle(tx, e, merge)
			}
		}
		return err
	})
}

// settle drops the hidden versions, and then writes the key as an application would. It returns the bytes written.
func (s *site) settle(tx *picket.Tx, e *entry, merge Merge) (int, error) {
	chosen, err := Version{}, ErrNoConflict
	if e.inConflict() {
		chosen, err = merge(e.conflict())
	}
	if err != nil {
		return 0, fmt.Errorf("key %.80q: %w", e.key, err)
	}
	e.state = e.withoutHidden()
	switch {
	case !chosen.Deleted:
		err = tx.Put(e.key, chosen.Value)
	case e.holds != deleted:
		err = tx.Delete(e.key)
	default:
		e.deleteNow(s, tx)
	}
	return len(chosen.Value), cmp.Or(err, e.save(tx, tx.Revision()))
}

// settleAll settles them at a.
func (s *session) settleAll(ctx context.Context) error {
	var keys [][]byte
	for _, key := range slices.Sorted(maps.Keys(s.conflicts)) {
		keys = append(keys, []byte(key))
	}
	for len(keys) > 0 {
		var done int
		err := s.a.db.Update(ctx, func(tx *picket.Tx) error {
			size := 0
			done = 0
			for e, err := range s.a.entries(tx, keys) {
				if err != nil {
					return err
				}
				written, err := s.a.settle(tx, e, s.merge)
				if err != nil && !errors.Is(err, ErrLeave) && !errors.Is(err, ErrNoConflict) {
					return err
				}
				done++
				size += e.size() + written
				if size >= batchBytes {
					break
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		keys = keys[done:]
	}
	return nil
}
