package reconcile

import (
	"bytes"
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
	// With [WithThreeWayMerge] they are always two, and may be equal.
	Versions []Version
	// Ancestor is the last value that all versions build on, and from which each has gone its own way. It is never a delete.
	//
	// It is nil if there is none: the key was made, or made again after a delete, at each site; or the versions have no
	// single ancestor. It is also nil if sync no longer has it, as when a value of over 512 bytes has passed the retention.
	Ancestor *Version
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
			if err != nil {
				return err
			}
			// An application may have written what the other version says.
			if !e.inConflict() {
				continue
			}
			c, err := s.conflict(e)
			if err != nil || !yield(c) {
				return err
			}
		}
	}
	return nil
}

func (e *entry) version(content digest) Version {
	return Version{bytes.Clone(e.values[content]), content == deleted}
}

func (s *site) conflict(e *entry) (c Conflict, err error) {
	c.Key = bytes.Clone(e.key)
	for _, content := range e.contents() {
		c.Versions = append(c.Versions, e.version(content))
	}
	c.Ancestor, err = s.commonAncestor(e)
	return c, err
}

// A chooser says how an entry is to be settled, or returns ErrNoConflict.
type chooser func(*site, *picket.Tx, *entry) (Version, error)

func allAtOnce(merge Merge) chooser {
	return func(s *site, _ *picket.Tx, e *entry) (Version, error) {
		if !e.inConflict() {
			return Version{}, ErrNoConflict
		}
		c, err := s.conflict(e)
		if err != nil {
			return Version{}, err
		}
		return merge(c)
	}
}

func inPairs(merge Merge) chooser {
	return func(s *site, tx *picket.Tx, e *entry) (Version, error) {
		if len(e.versions) < 2 {
			return Version{}, ErrNoConflict
		}
		t := threeWay{site: s, entry: e, merge: merge, now: tx.Revision()}
		return t.settle()
	}
}

// unsettled reports whether an error of settle says only that the entry stays as it is.
func unsettled(err error) bool { return errors.Is(err, ErrLeave) || errors.Is(err, ErrNoConflict) }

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
				_, err = s.settle(tx, e, allAtOnce(merge))
			}
		}
		return err
	})
}

// settle drops the hidden versions, and then writes the key as an application would.
func (s *site) settle(tx *picket.Tx, e *entry, choose chooser) (Version, error) {
	chosen, err := choose(s, tx, e)
	if err != nil {
		return Version{}, fmt.Errorf("key %.80q: %w", e.key, err)
	}
	// The write takes its past from the version that it replaces, and it builds on the hidden ones too.
	first := e.versions[0].name()
	for _, v := range e.versions {
		e.pasts[first] = e.pasts[first].union(e.pasts[v.name()])
	}
	e.state = e.withoutHidden()
	staysDeleted := chosen.Deleted && (e.holds == deleted || e.shown() == deleted)
	if staysDeleted {
		e.deleteNow(s, tx)
	}
	// The record goes first, since it may set the key to a version that has only just arrived.
	if err := e.save(tx, tx.Revision()); err != nil || staysDeleted {
		return chosen, err
	}
	if chosen.Deleted {
		return chosen, tx.Delete(e.key)
	}
	return chosen, tx.Put(e.key, chosen.Value)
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
				chosen, err := s.a.settle(tx, e, s.merge)
				if err != nil && !unsettled(err) {
					return err
				}
				done++
				size += e.size() + len(chosen.Value)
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
