package node

import (
	"context"
	"errors"
	"fmt"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/catalog"
)

// looksPerLease is how often in a lease's time a writer looks for its database.
const looksPerLease = 3

// WatchStore stops all of a writer's requests, for good, once its database is no longer in the store. It returns then, or when ctx ends.
// It looks after the local folder too.
//
// Nothing else would tell it. A slot is written only if it is absent, which it is in an empty store too,
// and some servers take the renewal of a lease that is gone for its creation.
func (s *Store) WatchStore(ctx context.Context) {
	for interval := s.Lease / looksPerLease; wait.Sleep(ctx, interval) == nil; {
		s.mendFolder()
		looking, cancel := context.WithTimeout(ctx, interval)
		err := s.CheckHere(looking)
		cancel()
		// Any other failure is the bucket's, which the leases see to.
		if errors.Is(err, catalog.ErrEmptied) {
			err = fmt.Errorf("%w; this process writes nothing more: stop it, delete what it has left in the store, and recover from a copy", err)
			s.Logger.Error("the database is gone", "error", s.Named(err))
			s.breaker.Trip(err)
			return
		}
	}
}

func (s *Store) mendFolder() {
	if s.folder == nil {
		return
	}
	if err := s.folder.Mend(); err != nil {
		s.Logger.Warn("the cache directory has been cleared, and its folders were not made again", "error", err)
	}
}

// Emptied ends, with the cause, once WatchStore has found the database gone.
func (s *Store) Emptied() context.Context { return s.breaker.Tripped() }

// CheckHere fails if the database is no longer in the store: it has been deleted, or has moved.
func (s *Store) CheckHere(ctx context.Context) error {
	return catalog.CheckHere(ctx, s.Bucket, s.Catalog.Database)
}
