package reconcile

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/picketdb/picket"
)

// A site is a database that takes part in a sync.
type site struct {
	ctx   context.Context // of the call that opened it
	db    *picket.DB
	salts map[uint64]salt // by the ID of the database or of an ancestor
	// gave is its revision when it last gave to anyone, before this sync.
	gave int64
	// shared has the revisions of this sync's own commits here of which the other site has every record.
	shared map[int64]bool
	// peer is the other site of the sync, if there is one.
	peer *site
	// tooOld is the highest revision that recall has found to be before the retention.
	tooOld int64
}

func openSite(ctx context.Context, db *picket.DB) (*site, error) {
	s := &site{ctx: ctx, db: db, salts: map[uint64]salt{}, shared: map[int64]bool{}}
	ids := []uint64{db.ID()}
	for _, ancestor := range db.Ancestors(nil) {
		ids = append(ids, ancestor.ID)
	}
	return s, db.View(ctx, func(tx *picket.Tx) (err error) {
		for i := 0; i < len(ids) && err == nil; i++ {
			s.salts[ids[i]], err = get[salt](tx.Space(saltSpace), idKey(ids[i]))
		}
		if err == nil {
			s.gave, _, err = furthest(tx, nil)
		}
		return err
	})
}

// furthest returns the most that has been given and taken, over the links whose keys have a prefix.
func furthest(tx *picket.Tx, prefix []byte) (given, taken int64, _ error) {
	for item, err := range tx.Space(linkSpace).Scan(picket.Prefix(prefix)) {
		var l link
		if err == nil {
			l, err = decode[link](item.Value)
		}
		if err != nil {
			return 0, 0, err
		}
		given = max(given, l.Given)
		taken = max(taken, l.Taken.Through, l.Taken.ScanAt)
	}
	return given, taken, nil
}

func (s *site) siteOf(id uint64) siteID { return siteID(id ^ s.salts[id].Value) }

func (s *site) id() siteID { return s.siteOf(s.db.ID()) }

// rename is for a database that has been put back from a snapshot or cloned with its disk. Under
// its old name, what it writes would pass for later than what the other of that name has written.
func (s *site) rename(ctx context.Context, doubted int64, dry bool) error {
	id := s.db.ID()
	s.salts[id] = salt{Value: rand.Uint64(), Doubted: doubted}
	if dry {
		return nil
	}
	return s.db.Update(ctx, func(tx *picket.Tx) error { return put(tx.Space(saltSpace), idKey(id), s.salts[id]) })
}

// authorOf returns the version that a write of key at a revision is, and what its writer had inherited.
// A write from before a branch is the ancestor's, so that both call it the same.
func (s *site) authorOf(key []byte, revision int64, content digest) (version, vector) {
	v, inherited := version{Site: s.id(), Counter: revision, Content: content, Outranked: revision <= s.salts[s.db.ID()].Doubted}, vector{}
	for _, ancestor := range s.db.Ancestors(key) {
		if revision <= ancestor.Revision {
			v.Site, v.Inherited, v.Outranked = s.siteOf(ancestor.ID), true, false
			break
		}
		inherited[s.siteOf(ancestor.ID)] = ancestor.Revision
	}
	return v, inherited
}

// doubts reports whether writes of key after a revision may have been made under a name that the database no longer has.
func (s *site) doubts(key []byte, after int64) bool {
	for _, salt := range s.salts {
		if after < salt.Doubted {
			return true
		}
	}
	sources := s.db.Ancestors(key)
	return len(sources) >= maxLineage && after < sources[0].Revision
}

// passedOver reports whether a sync or a branch has come after a revision of key.
func (s *site) passedOver(key []byte, revision int64) bool {
	return revision <= s.gave || slices.ContainsFunc(s.db.Ancestors(key), func(a picket.Ancestor) bool { return revision <= a.Revision })
}

// hasHad reports whether a value was once in this database, though sync may never have seen it here.
func (s *site) hasHad(key []byte, v version) (bool, error) {
	if v.Content == deleted {
		return false, nil
	}
	for _, ancestor := range s.db.Ancestors(key) {
		if v.Site == s.siteOf(ancestor.ID) && v.Counter <= ancestor.Revision {
			return true, nil
		}
	}
	// Any write of its own it has recorded, but one that a copy has taken along. If it has been put back since, it lacks that one.
	if !v.Inherited || v.Site != s.id() && v.Site != siteID(s.db.ID()) {
		return false, nil
	}
	then, known, err := s.itemAt(key, v.Counter)
	return then.Revision == v.Counter || !known && v.Site == s.id(), err
}

// wasShared reports whether a key that is gone had a value where this database parted from a copy or an ancestor.
func (s *site) wasShared(key []byte, deletedAt int64, other vector) (bool, error) {
	partings := []int64{other[s.id()]}
	for _, ancestor := range s.db.Ancestors(key) {
		partings = append(partings, ancestor.Revision)
	}
	for _, revision := range partings {
		if revision > 0 && revision < deletedAt {
			if then, _, err := s.itemAt(key, revision); err != nil || then.Value != nil {
				return err == nil, err
			}
		}
	}
	return false, nil
}

// itemAt reads the past, which is not known if it is before the retention.
func (s *site) itemAt(key []byte, revision int64) (item picket.Item, known bool, err error) {
	err = s.db.View(s.ctx, func(tx *picket.Tx) error {
		items, err := tx.GetMany(key)
		if err == nil {
			item = items[0]
		}
		return err
	}, picket.AtRevision(revision))
	if errors.Is(err, picket.ErrTooOld) || errors.Is(err, picket.ErrFuture) {
		return item, errors.Is(err, picket.ErrFuture), nil
	}
	return item, true, err
}

// recall is itemAt, but does not ask again for a time that is gone.
func (s *site) recall(key []byte, revision int64) (item picket.Item, known bool, err error) {
	if revision <= s.tooOld {
		return item, false, nil
	}
	item, known, err = s.itemAt(key, revision)
	if !known {
		s.tooOld = revision
	}
	return item, known, err
}

// run commits fn, or with dry set only shows it a snapshot. It returns the revision, or 0 if nothing was written.
func (s *site) run(ctx context.Context, dry bool, fn func(*picket.Tx) error, options ...picket.TxOption) (int64, error) {
	var (
		last     *picket.Tx
		snapshot int64
	)
	run := s.db.Update
	if dry {
		run = s.db.View
	}
	err := run(ctx, func(tx *picket.Tx) error {
		last, snapshot = tx, tx.Revision()
		return fn(tx)
	}, options...)
	if err != nil || last.Revision() == snapshot {
		return 0, err
	}
	return last.Revision(), nil
}
