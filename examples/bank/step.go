package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/txn"
)

// A stepper wraps the participants and the log, to take a transfer one step at a time. A real program has none.
type stepper struct {
	input *bufio.Scanner
	// What comes before the transfer has begun is recovery, which is not held up.
	begun atomic.Bool
	// turn is held for a whole stage, decision or confirm.
	turn sync.Mutex
}

func (b *bank) pauseAtEachStep(log txn.Store) txn.Store {
	s := &stepper{input: bufio.NewScanner(os.Stdin)}
	b.branches[0], b.branches[1] = stepped[pgx.Tx]{b.branches[0], s}, stepped[pgx.Tx]{b.branches[1], s}
	b.trail = stepped[*picket.Tx]{b.trail, s}
	return steppedLog{log, s}
}

// pause goes on by itself once the input has ended.
func (s *stepper) pause(step string) {
	fmt.Println("next:", step)
	s.input.Scan()
}

func (s *stepper) take(step string, call func() error) error {
	if s.begun.Load() {
		s.turn.Lock()
		defer s.turn.Unlock()
		s.pause(step)
	}
	return call()
}

type stepped[H any] struct {
	txn.Resource[H]
	*stepper
}

func (s stepped[H]) Stage(ctx context.Context, id txn.ID, work func(context.Context, H) error) error {
	s.begun.Store(true)
	return s.take("work on "+s.Name(), func() error {
		return s.Resource.Stage(ctx, id, func(ctx context.Context, handle H) error {
			defer s.pause("stage on " + s.Name())
			return work(ctx, handle)
		})
	})
}

func (s stepped[H]) Confirm(ctx context.Context, id txn.ID) error {
	return s.take("confirm on "+s.Name(), func() error { return s.Resource.Confirm(ctx, id) })
}

type steppedLog struct {
	txn.Store
	*stepper
}

func (s steppedLog) Swap(ctx context.Context, expect, write []txn.Pair) (swapped bool, err error) {
	err = s.take("decide", func() error {
		swapped, err = s.Store.Swap(ctx, expect, write)
		return err
	})
	return swapped, s.take("hear the decision", func() error { return err })
}
