package reconcile_test

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/tools/clone"
	"github.com/picketdb/picket/reconcile"
)

const (
	retention = time.Minute
	// gone stands for a delete, or for a key that has no value.
	gone = "-"
	// files is a copy that is made without Picket.
	files catalog.Kind = "files"
)

// A site is a database in a world of its own.
type site struct {
	*rig.World
	process *rig.Process
	db      *picket.DB
	skew    time.Duration
}

func newSite(w *rig.World, skew time.Duration, options ...picket.Option) *site {
	s := &site{World: w.Another(), skew: skew}
	s.open(options...)
	return s
}

func (s *site) open(options ...picket.Option) {
	s.process = s.Process("writer", append(options, rig.ClockOff(s.skew), picket.WithRetention(retention))...)
	s.db = s.process.DB()
}

// clone makes a site from this one as it was at a revision, or for files as it is.
func (s *site) clone(kind catalog.Kind, at hlc.Timestamp, later time.Duration) *site {
	c := &site{World: s.Another(), skew: s.skew + later}
	if kind == files {
		require.NoError(s.T, s.db.Close())
		c.Load(s.Save())
		s.open()
	} else {
		_, err := clone.Run(s.Ctx, s.process.Config, clone.Job{Kind: kind, To: c.Store(), At: at, Progress: func(int64) {}})
		require.NoError(s.T, err)
	}
	c.open()
	return c
}

// backUp saves the files, to be put back in the same place.
func (s *site) backUp() (putBack func()) {
	require.NoError(s.T, s.db.Close())
	files := s.Save()
	s.open()
	return func() {
		require.NoError(s.T, s.db.Close())
		require.NoError(s.T, s.Client.DeleteIf(s.Ctx, "", func(bucket.Entry) bool { return true }))
		s.Load(files)
		time.Sleep(time.Second)
		s.open()
	}
}

func (s *site) write(data rig.Data) {
	s.T.Helper()
	require.NoError(s.T, s.db.Update(s.Ctx, func(tx *picket.Tx) (err error) {
		for key, value := range data {
			if value == gone {
				err = tx.Delete([]byte(key))
			} else {
				err = tx.Put([]byte(key), []byte(value))
			}
		}
		return err
	}))
}

func (s *site) data() rig.Data {
	s.T.Helper()
	data, err := rig.Read(s.Ctx, s.db)
	require.NoError(s.T, err)
	return data
}

func (s *site) revision() (revision int64) {
	require.NoError(s.T, s.db.View(s.Ctx, func(tx *picket.Tx) error { revision = tx.Revision(); return nil }))
	return revision
}

func (s *site) sync(other *site, options ...reconcile.Option) reconcile.Report {
	s.T.Helper()
	report, err := reconcile.Sync(s.Ctx, s.db, other.db, options...)
	require.NoError(s.T, err)
	return report
}

// killedSync ends a sync at one of its requests to a bucket, which still lands.
func (s *site) killedSync(other *site, request int32, options ...reconcile.Option) {
	ctx, cancel := context.WithCancel(s.Ctx)
	defer cancel()
	var made atomic.Int32
	for _, at := range []*site{s, other} {
		defer at.process.SetPlan(nil)
		at.process.SetPlan(func(r fault.Request) fault.Fault {
			if rig.Is(bucket.KindPut, "/log/")(r) && made.Add(1) == request {
				cancel()
			}
			return fault.Fault{Delay: time.Millisecond}
		})
	}
	if _, err := reconcile.Sync(ctx, s.db, other.db, options...); err != nil {
		require.ErrorIs(s.T, err, context.Canceled)
	}
	time.Sleep(time.Second)
}

func texts(c reconcile.Conflict) (values []string) {
	for _, v := range c.Versions {
		values = append(values, string(v.Value))
		if v.Deleted {
			values[len(values)-1] = gone
		}
	}
	return values
}

func (s *site) conflicts() map[string][]string {
	s.T.Helper()
	conflicts := map[string][]string{}
	for c, err := range reconcile.Conflicts(s.Ctx, s.db, picket.Range{}) {
		require.NoError(s.T, err)
		conflicts[string(c.Key)] = texts(c)
	}
	return conflicts
}

func (s *site) resolve(key, value string) {
	s.T.Helper()
	require.NoError(s.T, reconcile.Resolve(s.Ctx, s.db, []byte(key), func(reconcile.Conflict) (reconcile.Version, error) {
		return reconcile.Version{Value: []byte(value), Deleted: value == gone}, nil
	}))
}

// compact lets the retention pass, at every site.
func (s *site) compact() {
	s.T.Helper()
	s.write(rig.Data{"swept": "1"})
	before := s.revision()
	s.write(rig.Data{"swept": gone})
	time.Sleep(3 * retention)
	_, err := rig.Read(s.Ctx, s.db, picket.AtRevision(before))
	require.ErrorIs(s.T, err, picket.ErrTooOld)
}
