package txn

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// InProcess returns a participant for state that lives in this process. Work on it checks and
// reserves what it needs, and says through the [Effects] what to do at either outcome.
func InProcess(name string) Resource[*Effects] {
	return &inProcess{name: name, stages: map[ID]*Effects{}}
}

// Effects are what an in-process participant does once the outcome is known.
type Effects struct {
	turn            chan struct{}
	confirms, undos []func(context.Context) error
}

// OnConfirm adds a function to call if the transaction commits. They are called
// in order. One that fails is called again later, and one that has succeeded is not.
func (e *Effects) OnConfirm(f func(context.Context) error) { e.confirms = append(e.confirms, f) }

// OnAbort adds a function to call, once, if the work is thrown away. They are called last first.
func (e *Effects) OnAbort(f func()) {
	e.undos = append(e.undos, func(context.Context) error { f(); return nil })
}

// try undoes what work has added, if it fails.
func (e *Effects) try(ctx context.Context, work func(context.Context, *Effects) error) error {
	confirms, undos := len(e.confirms), len(e.undos)
	err := work(ctx, e)
	if err != nil {
		e.confirms = e.confirms[:confirms]
		if failure := e.undo(ctx, undos); failure != nil {
			return failure
		}
	}
	return err
}

// undo calls all but the first keep, whatever becomes of each.
func (e *Effects) undo(ctx context.Context, keep int) (failure error) {
	for _, f := range slices.Backward(e.undos[keep:]) {
		if err := protect(func() error { return f(ctx) }); err != nil {
			failure = err
		}
	}
	e.undos = e.undos[:keep]
	return failure
}

type inProcess struct {
	name   string
	mu     sync.Mutex
	stages map[ID]*Effects
}

func (p *inProcess) Name() string { return p.name }
func (*inProcess) Tier() Tier     { return Memory }

func (p *inProcess) Stage(ctx context.Context, id ID, work func(context.Context, *Effects) error) error {
	return (&Effects{turn: make(chan struct{}, 1)}).try(ctx, func(ctx context.Context, e *Effects) error {
		if err := work(ctx, e); err != nil {
			return err
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.stages[id] != nil {
			return fmt.Errorf("%s is staged already", id)
		}
		p.stages[id] = e
		return nil
	})
}

func (*inProcess) Nest(ctx context.Context, e *Effects, work func(context.Context, *Effects) error) error {
	return e.try(ctx, work)
}

func (p *inProcess) Confirm(ctx context.Context, id ID) error {
	return p.end(ctx, id, func(e *Effects) error {
		for e.undos = nil; len(e.confirms) > 0; e.confirms = e.confirms[1:] {
			if err := e.confirms[0](ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p *inProcess) Abort(ctx context.Context, id ID) error {
	return p.end(ctx, id, func(e *Effects) error {
		e.confirms = nil
		return e.undo(ctx, 0)
	})
}

// end drops the stage once finish has succeeded. Callers take turns.
func (p *inProcess) end(ctx context.Context, id ID, finish func(*Effects) error) error {
	p.mu.Lock()
	e := p.stages[id]
	p.mu.Unlock()
	if e == nil {
		return nil
	}
	select {
	case e.turn <- struct{}{}:
		defer func() { <-e.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := finish(e); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.stages, id)
	return nil
}

func (p *inProcess) Staged(context.Context) ([]ID, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.stages)), nil
}
