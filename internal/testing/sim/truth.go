package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/testing/rig"
)

// The truth is what the bucket holds after the run.
type truth struct {
	final   rig.Data
	commits []picket.Commit
	// committed is the operations behind the commits, in their order.
	committed []*operation
	revisions map[*operation]int64
	versions  map[string][]version
}

// A version with no value is a delete.
type version struct {
	revision int64
	value    string
}

func (t *truth) versionAt(key string, revision int64) version {
	versions := t.versions[key]
	if i := sort.Search(len(versions), func(i int) bool { return versions[i].revision > revision }); i > 0 {
		return versions[i-1]
	}
	return version{}
}

// readTruth opens the store in a new process, and settles each unknown outcome there.
func (s *simulation) readTruth(ctx context.Context) (t *truth, err error) {
	config := s.World.Process("auditor").Config
	db, err := picket.Open(ctx, config.Store, rig.Using(config))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	t = new(truth)
	err = db.View(ctx, func(tx *picket.Tx) (err error) {
		if t.final, err = rig.Contents(tx); err != nil {
			return err
		}
		if s.Retention == 0 {
			t.commits, err = collect(tx.History(picket.Range{}, 0))
		} else {
			t.commits, err = commitsByReceipts(tx, s.history.operations)
		}
		return err
	})
	for _, o := range s.history.operations {
		if unknown, ok := errors.AsType[*picket.UnknownError](o.err); ok {
			o.answers = append(o.answers, ask(ctx, db, unknown))
		}
	}
	return t, err
}

// commitsByReceipts stands in for a history that has been swept. The watches saw that history while it was
// there, and the final contents must be what it adds up to, so a commit that is not whole is still found.
func commitsByReceipts(tx *picket.Tx, operations []*operation) (commits []picket.Commit, _ error) {
	revisions := map[string]int64{}
	for item, err := range tx.Scan(picket.Range{}) {
		if err != nil {
			return nil, err
		} else if strings.Contains(string(item.Key), receiptMark) {
			revisions[lastOf(string(item.Value))] = item.Revision
		}
	}
	for _, o := range operations {
		if revisions[o.id] == 0 {
			continue
		}
		commit := picket.Commit{Revision: revisions[o.id]}
		for _, key := range sortedKeys(o.writes) {
			change := picket.Change{Key: []byte(key), Deleted: o.writes[key] == ""}
			if !change.Deleted {
				change.Value = []byte(o.writes[key])
			}
			commit.Changes = append(commit.Changes, change)
		}
		commits = append(commits, commit)
	}
	slices.SortFunc(commits, func(a, b picket.Commit) int { return cmp.Compare(a.Revision, b.Revision) })
	return commits, nil
}

// index finds the operation behind each commit, which must be all there. It leaves out the commits of etcd's leases and of the shop.
func (t *truth) index(operations []*operation) error {
	byID, replayed := map[string]*operation{}, rig.Data{}
	for _, o := range operations {
		byID[o.id] = o
	}
	t.revisions, t.versions = map[*operation]int64{}, map[string][]version{}
	for _, commit := range t.commits {
		var o *operation
		written := map[string]string{}
		apart := leased(commit) || isShops(commit)
		for _, change := range commit.Changes {
			key, value := string(change.Key), string(change.Value)
			written[key], replayed[key] = value, value
			if change.Deleted {
				delete(replayed, key)
			}
			if !apart {
				t.versions[key] = append(t.versions[key], version{commit.Revision, value})
				o = cmp.Or(o, byID[lastOf(value)])
			}
		}
		if apart {
			continue
		}
		if o == nil || !maps.Equal(written, o.writes) || t.revisions[o] != 0 {
			return fmt.Errorf("P3: revision %d wrote %v, which is not one whole transaction, once: %s", commit.Revision, sortedKeys(written), o)
		}
		t.committed, t.revisions[o] = append(t.committed, o), commit.Revision
	}
	// A session that has expired is not shown, though its delete may be yet to come.
	maps.DeleteFunc(replayed, func(key, _ string) bool { return strings.HasPrefix(key, sessions) && t.final[key] == "" })
	if !maps.Equal(replayed, t.final) {
		return errors.New("P2, P3: the store's history does not add up to its contents")
	}
	return nil
}
