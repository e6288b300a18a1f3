package txn

import (
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/kernel"
)

// AsParticipant lets d take part in another domain. Work on it gets a transaction of d's to stage on,
// which ends with the outer one. The outer log decides it, and the outer domain recovers it,
// so that log must be of the tier that d's participants need, and their names must be unique there too.
func (d *Domain) AsParticipant(name string) Resource[*Tx] { return &subdomain{d, name} }

// A subdomain stages on its participants under the outer ID, which its own recovery leaves alone.
type subdomain struct {
	*Domain
	name string
}

func (s *subdomain) Name() string { return s.name }
func (s *subdomain) Tier() Tier   { return s.demand }

func (s *subdomain) Stage(ctx context.Context, id ID, work func(context.Context, *Tx) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f := &family{domain: s.Domain, ctx: ctx, id: id}
	tx := f.begin()
	tx.lent = true
	err := tx.refuse(eagerly(work)(ctx, tx))
	group, siblings := errgroup.WithContext(ctx)
	for _, stage := range f.stages() {
		group.Go(func() error { _, err := stage.Run(siblings); return err })
	}
	staging := group.Wait()
	if err == nil {
		err = staging
	}
	return err
}

func (*subdomain) Nest(ctx context.Context, tx *Tx, work func(context.Context, *Tx) error) error {
	child, err := tx.Begin()
	if err != nil {
		return err
	}
	child.lent = true
	err = eagerly(work)(ctx, child)
	child.leave(err == nil)
	if tx.failure != nil {
		// The failure is not only the child's, so it must not pass for work's.
		return errors.New(tx.failure.Error())
	}
	return err
}

// eagerly makes work on an inner domain do what it has queued there, so that a failure shows where the work ran.
func eagerly[H any](work func(context.Context, H) error) func(context.Context, H) error {
	return func(ctx context.Context, handle H) error {
		err := work(ctx, handle)
		if inner, ok := any(handle).(*Tx); ok && err == nil {
			if err = inner.usable(); err == nil {
				err = inner.flush()
			}
		}
		return err
	}
}

func (s *subdomain) Confirm(ctx context.Context, id ID) error {
	return s.tellAll(ctx, id, kernel.Committed)
}
func (s *subdomain) Abort(ctx context.Context, id ID) error {
	return s.tellAll(ctx, id, kernel.Aborted)
}

func (s *subdomain) tellAll(ctx context.Context, id ID, outcome kernel.Outcome) error {
	return each(s.names(), func(name string) error { return s.tell(ctx, s.leaves[name], id, outcome) })
}

func (s *subdomain) Staged(ctx context.Context) ([]ID, error) {
	stages, err := s.stages(ctx, durable)
	all := map[ID]bool{}
	for _, ids := range stages {
		maps.Copy(all, ids)
	}
	return slices.Collect(maps.Keys(all)), err
}
