package coordinator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
)

// A Cell is a cell's writer. The methods are those of cell.Cell.
type Cell interface {
	Get(ctx context.Context, key []byte, at hlc.Timestamp) (kv.Item, error)
	GetSpeculative(ctx context.Context, key []byte, at hlc.Timestamp) (kv.Item, kv.Source, error)
	CheckSource(ctx context.Context, source kv.Source, wait bool) (durable bool, err error)
	Scan(ctx context.Context, q kv.Query, at hlc.Timestamp) (kv.Page, error)
	History(ctx context.Context, s span.Span, after, through hlc.Timestamp) (kv.History, error)
	Await(ctx context.Context, s span.Span, after hlc.Timestamp) error
	Stage(ctx context.Context, r kv.Request) (hlc.Timestamp, error)
	Commit(ctx context.Context, r kv.Request, p kernel.Proposal) (hlc.Timestamp, error)
	Resolve(ctx context.Context, id kernel.ID) (kernel.Decision, error)
	Apply(ctx context.Context, id kernel.ID, decision kernel.Decision) error
	Delivered(ctx context.Context, id kernel.ID, participants []string) error
	Guard(ctx context.Context, coordinator string, epoch uint32) error
	Claim(ctx context.Context, r kv.Request, limit time.Duration) error
}

// A Router finds the cells' writers.
type Router interface {
	Cells() catalog.Cells
	// Reach waits, for its Patience at most, for a writer that is not known to have gone.
	// It returns ErrRerouted for a cell that is no longer one of Cells.
	Reach(ctx context.Context, info catalog.Cell) (Cell, error)
	Patience() time.Duration
}

// Call runs fn, which is safe to repeat, on the cell that holds key. It repeats it on
// the successor of a writer that has gone, and on the child of a cell that has split.
func Call[T any](ctx context.Context, router Router, key []byte, fn func(catalog.Cell, Cell) (T, error)) (T, error) {
	for {
		info := router.Cells().Holding(key)
		result, err := callWhile(ctx, router, info, kv.WriterGone, func(c Cell) (T, error) { return fn(info, c) })
		if !rerouted(router, info, err) {
			return result, err
		}
	}
}

// rerouted reports that a cell has split, and that the router has its children. The loops that go round again
// on it are bounded, since a cell never comes back, and each round is therefore one split further on.
func rerouted(router Router, info catalog.Cell, err error) bool {
	return errors.Is(err, kv.ErrRerouted) && !router.Cells().Has(info)
}

const parallelCells = 32

// callAll is Call for every cell that holds part of a span, in parallel. A failure does not stop the others.
func callAll(ctx context.Context, router Router, keys span.Span, fn func(catalog.Cell, Cell) error) error {
	return callEach(ctx, router, router.Cells().Within(keys), keys, fn)
}

// callEach is callAll for some of those cells.
func callEach(ctx context.Context, router Router, cells catalog.Cells, keys span.Span, fn func(catalog.Cell, Cell) error) error {
	call := func(info catalog.Cell) error {
		err := tell(ctx, router, info, func(c Cell) error { return fn(info, c) })
		if rerouted(router, info, err) {
			return callAll(ctx, router, keys.Intersect(info.Span), fn)
		}
		return err
	}
	if len(cells) == 1 {
		return call(cells[0])
	}
	var group errgroup.Group
	group.SetLimit(parallelCells)
	for _, info := range cells {
		group.Go(func() error { return call(info) })
	}
	return group.Wait()
}

// callWhile runs fn on a cell's writer, and while again holds of its error, on whichever is the writer next.
// It needs no backoff of its own, since Reach waits for a writer that is not known to have gone.
func callWhile[T any](ctx context.Context, router Router, info catalog.Cell, again func(error) bool, fn func(Cell) (T, error),
) (result T, err error) {
	for began := time.Now(); ; {
		writer, err := router.Reach(ctx, info)
		if err != nil {
			return result, err
		}
		result, err = fn(writer)
		if !again(err) || ctx.Err() != nil || time.Since(began) > router.Patience() {
			return result, err
		}
	}
}

// tell is callWhile for a call that is safe to repeat, and returns nothing.
func tell(ctx context.Context, router Router, info catalog.Cell, fn func(Cell) error) error {
	_, err := callWhile(ctx, router, info, kv.WriterGone, func(c Cell) (struct{}, error) { return struct{}{}, fn(c) })
	return err
}

// cellLog makes the cells the kernel's decision log and its participants.
// Both are named by keys, so that a name outlives the cell that held them.
type cellLog struct{ router Router }

func (l cellLog) Resolve(ctx context.Context, id kernel.ID) (kernel.Decision, error) {
	return Call(ctx, l.router, []byte(id.Home), func(_ catalog.Cell, c Cell) (kernel.Decision, error) { return c.Resolve(ctx, id) })
}

func (l cellLog) Delivered(ctx context.Context, id kernel.ID, participants []string) error {
	return callAll(ctx, l.router, span.Point([]byte(id.Home)), func(_ catalog.Cell, c Cell) error { return c.Delivered(ctx, id, participants) })
}

func (l cellLog) Apply(ctx context.Context, participant string, id kernel.ID, decision kernel.Decision) error {
	keys, err := Participant(participant)
	if err != nil {
		return err
	}
	return callAll(ctx, l.router, keys, func(_ catalog.Cell, c Cell) error { return c.Apply(ctx, id, decision) })
}

// participantName encodes a cell's span, so that a decision reaches both children if the cell splits first.
func participantName(info catalog.Cell) string {
	var e codec.Encoder
	e.Bytes(info.Span.Start)
	e.Bytes(info.Span.End)
	return string(e)
}

// Participant returns the keys that a participant's name stands for.
func Participant(name string) (span.Span, error) {
	d := codec.NewDecoder([]byte(name))
	keys := span.Span{Start: d.Bytes(), End: d.Bytes()}
	if err := d.Finish(); err != nil {
		return keys, fmt.Errorf("participant %q: %w", name, err)
	}
	return keys, nil
}
