package reconcile

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/picketdb/picket"
)

// A site is a database that takes part in a sync.
type site struct {
	db    *picket.DB
	salts map[uint64]uint64 // by the ID of the database or of an ancestor
	// gave is its revision when it last gave to anyone, before this sync.
	gave int64
	// shared has the revisions of this sync's own commits here of which the other site has every record.
	shared map[int64]bool
}

func openSite(ctx context.Context, db *picket.DB) (*site, error) {
	s := &site{db: db, salts: map[uint64]uint64{}, shared: map[int64]bool{}}
	ids := []uint64{db.ID()}
	for _, ancestor := range db.Ancestors(nil) {
		ids = append(ids, ancestor.ID)
	}
	return s, db.View(ctx, func(tx *picket.Tx) (err error) {
		for i := 0; i < len(ids) && err == nil; i++ {
			s.salts[ids[i]], err = get[uint64](tx.Space(saltSpace), idKey(ids[i]))
		}
		if err == nil {
			s.gave, err = lastGiven(tx)
		}
		return err
	})
}

func lastGiven(tx *picket.Tx) (revision int64, _ error) {
	for item, err := range tx.Space(linkSpace).Scan(picket.Range{}) {
		var l link
		if err == nil {
			l, err = decode[link](item.Value)
		}
		if revision = max(revision, l.Given); err != nil {
			return 0, err
		}
	}
	return revision, nil
}

func (s *site) siteOf(id uint64) siteID { return siteID(id ^ s.salts[id]) }

func (s *site) id() siteID { return s.siteOf(s.db.ID()) }

// rename is for a database that has been put back from a snapshot or cloned with its disk. Under
// its old name, what it writes would pass for later than what the other of that name has written.
func (s *site) rename(ctx context.Context, dry bool) error {
	id := s.db.ID()
	if s.salts[id] = rand.Uint64(); dry {
		return nil
	}
	return s.db.Update(ctx, func(tx *picket.Tx) error { return put(tx.Space(saltSpace), idKey(id), s.salts[id]) })
}

// authorOf returns the version that a write of key at a revision is, and what its writer had inherited.
// A write from before a branch is the ancestor's, so that both call it the same.
func (s *site) authorOf(key []byte, revision int64, content digest) (version, vector) {
	v, past := version{Site: s.id(), Counter: revision, Content: content}, vector{}
	for _, ancestor := range s.db.Ancestors(key) {
		if revision <= ancestor.Revision {
			v.Site, v.Inherited = s.siteOf(ancestor.ID), true
			break
		}
		past[s.siteOf(ancestor.ID)] = ancestor.Revision
	}
	return v, past
}

// passedOver reports whether a sync or a branch has come after a revision of key.
func (s *site) passedOver(key []byte, revision int64) bool {
	return revision <= s.gave || slices.ContainsFunc(s.db.Ancestors(key), func(a picket.Ancestor) bool { return revision <= a.Revision })
}

// hasHad reports whether a write was once in this database, though sync may never have seen it here.
// Any other write of its own it has recorded, unless it has since been put back, and then it should get it again.
func (s *site) hasHad(key []byte, v version) bool {
	for _, ancestor := range s.db.Ancestors(key) {
		if v.Site == s.siteOf(ancestor.ID) && v.Counter <= ancestor.Revision {
			return true
		}
	}
	return v.Inherited && v.Site == s.id()
}

// run commits fn, or with dry set only shows it a snapshot. It returns the transaction's revision.
func (s *site) run(ctx context.Context, dry bool, fn func(*picket.Tx) error, options ...picket.TxOption) (int64, error) {
	var last *picket.Tx
	run := s.db.Update
	if dry {
		run = s.db.View
	}
	err := run(ctx, func(tx *picket.Tx) error {
		last = tx
		return fn(tx)
	}, options...)
	if err != nil {
		return 0, err
	}
	return last.Revision(), nil
}
