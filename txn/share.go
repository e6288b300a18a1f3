package txn

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// errDiscard leaves a stage or a nest with nothing kept.
var errDiscard = errors.New("the work is discarded")

// A share is one participant's part in a transaction and its children. Depth 1
// is the outermost transaction, which is the participant's Stage, and each child is a Nest within it.
type share interface {
	name() string
	started() bool
	// flush does the queued work. On failure it returns the outermost depth that has lost work.
	flush() (failed int, err error)
	// waits reports whether work is queued at depth.
	waits(depth int) bool
	// leave ends all that is open at depth and below, and keeps the work or not.
	leave(depth int, keep bool) error
}

// A session is a share that runs Stage in a goroutine, and feeds it steps.
type session[H any] struct {
	ctx      context.Context
	id       ID
	resource Resource[H]
	queue    []step[H] // its depths never fall
	depth    int       // as of the last reply
	held     []int     // the depths whose work has been run, in order
	steps    chan step[H]
	replies  chan reply
	ended    chan struct{}
	result   error // Stage's, once ended
}

// A step is work to do, or with none, a move to another depth.
type step[H any] struct {
	depth int
	work  func(context.Context, H) error
	keep  bool
}

type reply struct {
	depth int
	err   error
}

func (s *session[H]) name() string  { return s.resource.Name() }
func (s *session[H]) started() bool { return s.ended != nil }

func (s *session[H]) waits(depth int) bool {
	return len(s.queue) > 0 && s.queue[len(s.queue)-1].depth == depth
}

func (s *session[H]) flush() (int, error) {
	for ; len(s.queue) > 0; s.queue = s.queue[1:] {
		next := s.queue[0]
		s.held = slices.Compact(append(s.held, next.depth))
		var err error
		for err == nil && s.depth < next.depth {
			err = s.send(step[H]{depth: s.depth + 1})
		}
		if err == nil {
			err = s.send(next)
		}
		if err != nil {
			lost, _ := slices.BinarySearch(s.held, s.depth+1)
			return s.held[lost], blame(titleOf(s.name()), err)
		}
	}
	return 0, nil
}

func (s *session[H]) leave(depth int, keep bool) (err error) {
	s.queue = slices.DeleteFunc(s.queue, func(queued step[H]) bool { return queued.depth >= depth })
	outer, _ := slices.BinarySearch(s.held, depth)
	if keep && outer < len(s.held) {
		s.held = slices.Compact(append(s.held[:outer], depth-1))
	} else {
		s.held = s.held[:outer]
	}
	for err == nil && s.depth >= depth {
		err = s.send(step[H]{depth: s.depth - 1, keep: keep})
		if !keep && errors.Is(err, errDiscard) {
			err = nil
		}
	}
	if s.depth == 0 && len(s.held) == 0 {
		// It has ended with nothing that is wanted, and later work starts it again.
		s.ended, err = nil, nil
	}
	return blame(titleOf(s.name()), err)
}

func (s *session[H]) send(next step[H]) error {
	if !s.started() {
		s.start()
	} else {
		select {
		case s.steps <- next:
		case <-s.ended:
		}
	}
	select {
	case r := <-s.replies:
		s.depth = r.depth
		return r.err
	case <-s.ended:
		s.depth = 0
		return s.result
	}
}

func (s *session[H]) start() {
	s.steps, s.replies, s.ended = make(chan step[H]), make(chan reply), make(chan struct{})
	go func() {
		defer close(s.ended)
		outermost := level[H]{session: s, depth: 1}
		s.result = outermost.verify(protect(func() error { return s.resource.Stage(s.ctx, s.id, outermost.serve) }))
	}()
}

// A level is the participant's side of one depth.
type level[H any] struct {
	*session[H]
	depth int
	// called and returned are how serve has gone.
	called   bool
	returned error
}

// verify keeps a participant that drops the work, or its error, from passing for one that staged it.
func (l *level[H]) verify(err error) error {
	switch {
	case err != nil:
		return err
	case !l.called:
		return errors.New("it did not run the work")
	}
	return l.returned
}

func (l *level[H]) serve(ctx context.Context, handle H) (err error) {
	if l.called {
		l.returned = errors.New("it ran the work twice")
		return l.returned
	}
	l.called = true
	defer func() { l.returned = err }()
	for answer := error(nil); ; {
		next, err := l.exchange(ctx, answer)
		switch {
		case err != nil:
			return err
		case next.work != nil:
			answer = protect(func() error { return next.work(ctx, handle) })
			if answer != nil {
				return fmt.Errorf("%w", answer) // nest looks for it, which takes an error that can be compared
			}
		case next.depth > l.depth:
			var intact bool
			intact, answer = l.nest(ctx, handle)
			if !intact {
				return answer
			}
		case next.keep:
			return nil
		default:
			return errDiscard
		}
	}
}

// exchange answers the last step, and waits for the next.
func (l *level[H]) exchange(ctx context.Context, answer error) (next step[H], err error) {
	select {
	case l.replies <- reply{l.depth, answer}:
	case <-ctx.Done():
		return next, ctx.Err()
	}
	select {
	case next = <-l.steps:
		return next, nil
	case <-ctx.Done():
		return next, ctx.Err()
	}
}

// nest serves a child, and reports whether this level can go on after it.
func (l *level[H]) nest(ctx context.Context, handle H) (intact bool, err error) {
	nester, ok := l.resource.(Nester[H])
	if !ok {
		return true, errors.New("it takes no work from a child transaction, since it is no Nester")
	}
	child := level[H]{session: l.session, depth: l.depth + 1}
	err = nester.Nest(ctx, handle, child.serve)
	switch {
	case err == nil:
		err = child.verify(nil)
		return err == nil, err
	case child.returned != nil && errors.Is(err, child.returned):
		return true, err
	}
	return false, err
}
