package coordinator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/catalog"
	"github.com/picketdb/picket/internal/cell"
	"github.com/picketdb/picket/internal/codec"
	"github.com/picketdb/picket/internal/hlc"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/mvcc"
	"github.com/picketdb/picket/internal/span"
)

// A Cell is a cell's writer. The methods are those of cell.Cell.
type Cell interface {
	Get(ctx context.Context, key []byte, at hlc.Timestamp) (mvcc.Item, error)
	Scan(ctx context.Context, q mvcc.Query, at hlc.Timestamp) (mvcc.Page, error)
	History(ctx context.Context, s span.Span, after, through hlc.Timestamp) (mvcc.History, error)
	Await(ctx context.Context, s span.Span, after hlc.Timestamp) error
	Stage(ctx context.Context, r cell.Request) (hlc.Timestamp, error)
	Commit(ctx context.Context, r cell.Request, p kernel.Proposal) (hlc.Timestamp, error)
	Resolve(ctx context.Context, id kernel.ID) (kernel.Decision, error)
	Apply(ctx context.Context, id kernel.ID, decision kernel.Decision) error
	Delivered(ctx context.Context, id kernel.ID) error
	Guard(ctx context.Context, coordinator string, epoch uint32) error
	Claim(ctx context.Context, r cell.Request, limit time.Duration) error
}

// A Router finds the cells' writers.
type Router interface {
	Cells() catalog.Cells
	// Reach waits, for its Patience at most, for a writer that is not known to have gone.
	Reach(ctx context.Context, info catalog.Cell) (Cell, error)
	Patience() time.Duration
}

// ErrMissed reports that a request to another process brought no answer from
// the cell's writer. It may have arrived, or may still.
var ErrMissed = errors.New("no answer from the writer")

func writerGone(err error) bool { return errors.Is(err, cell.ErrStopped) || errors.Is(err, ErrMissed) }

// Call runs fn, which is safe to repeat, and repeats it on the successor of a writer that has gone.
func Call[T any](ctx context.Context, router Router, info catalog.Cell, fn func(Cell) (T, error)) (T, error) {
	return callWhile(ctx, router, info, writerGone, fn)
}

func callWhile[T any](ctx context.Context, router Router, info catalog.Cell, again func(error) bool, fn func(Cell) (T, error),
) (result T, err error) {
	for began := time.Now(); ; {
		writer, err := router.Reach(ctx, info)
		if err != nil {
			return result, err
		}
		if result, err = fn(writer); !again(err) || ctx.Err() != nil || time.Since(began) > router.Patience() {
			return result, err
		}
	}
}

func tell(ctx context.Context, router Router, info catalog.Cell, fn func(Cell) error) error {
	_, err := Call(ctx, router, info, func(c Cell) (struct{}, error) { return struct{}{}, fn(c) })
	return err
}

// cellLog makes the cells the kernel's decision log and its participants.
// Both are named by keys, so that a name outlives the cell that held them.
type cellLog struct{ router Router }

func (l cellLog) home(id kernel.ID) catalog.Cell { return l.router.Cells().Holding([]byte(id.Home)) }

func (l cellLog) Resolve(ctx context.Context, id kernel.ID) (kernel.Decision, error) {
	return Call(ctx, l.router, l.home(id), func(c Cell) (kernel.Decision, error) { return c.Resolve(ctx, id) })
}

func (l cellLog) Delivered(ctx context.Context, id kernel.ID) error {
	return tell(ctx, l.router, l.home(id), func(c Cell) error { return c.Delivered(ctx, id) })
}

func (l cellLog) Apply(ctx context.Context, participant string, id kernel.ID, decision kernel.Decision) error {
	cells, err := Participant(l.router.Cells(), participant)
	if err != nil {
		return err
	}
	for _, info := range cells {
		if err := tell(ctx, l.router, info, func(c Cell) error { return c.Apply(ctx, id, decision) }); err != nil {
			return err
		}
	}
	return nil
}

func participantName(info catalog.Cell) string {
	var e codec.Encoder
	e.Bytes(info.Span.Start)
	e.Bytes(info.Span.End)
	return string(e)
}

// Participant returns the cells that go by a participant's name.
func Participant(cells catalog.Cells, name string) (catalog.Cells, error) {
	d := codec.NewDecoder([]byte(name))
	keys := span.Span{Start: d.Bytes(), End: d.Bytes()}
	if err := d.Finish(); err != nil {
		return nil, fmt.Errorf("participant %q: %w", name, err)
	}
	return cells.Within(keys), nil
}
