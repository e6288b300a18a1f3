package dir

import (
	"context"
	"errors"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/bucket/disk"
)

// stripes let one goroutine at a time work in a folder.
type stripes struct {
	root disk.Root
	all  *[64]stripe
}

// A stripe serves the folders whose names hash to it. It keeps the last of
// them open, which spares each request the walk down to its log's folder.
type stripe struct {
	held   *semaphore.Weighted
	name   string
	folder disk.Root // nil if none is open
}

func newStripes(root disk.Root) stripes {
	s := stripes{root: root, all: new([64]stripe)}
	for i := range s.all {
		s.all[i].held = semaphore.NewWeighted(1)
	}
	return s
}

// in runs fn on a folder, once it is the caller's turn.
func (ss stripes) in(ctx context.Context, folder string, fn func(disk.Root) error) error {
	s := &ss.all[xxhash.Sum64String(folder)%uint64(len(ss.all))]
	if err := s.held.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.held.Release(1)
	if err := s.open(ss.root, folder); err != nil {
		return err
	}
	return fn(s.folder)
}

// close waits for those who have their turn, and closes the folders that were kept open.
func (ss stripes) close() (err error) {
	for i := range ss.all {
		s := &ss.all[i]
		err = errors.Join(err, s.held.Acquire(context.Background(), 1), s.close())
		s.held.Release(1)
	}
	return err
}

func (s *stripe) open(root disk.Root, name string) error {
	if s.folder != nil && s.name == name {
		return nil
	}
	if err := s.close(); err != nil {
		return err
	}
	folder, err := root.OpenRoot(name)
	if err != nil {
		return err
	}
	s.name = name
	s.folder = folder
	return nil
}

func (s *stripe) close() error {
	if s.folder == nil {
		return nil
	}
	err := s.folder.Close()
	s.folder = nil
	return err
}
