package replica

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/wal"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

const (
	// appendBytes ends an append. A larger batch has one to itself.
	appendBytes   = 4 << 20
	appendTimeout = 2 * MaxLag
)

// A window is a read lease: until when, and up to which timestamp, a primary may serve.
type window struct {
	until   time.Duration // monotonic
	ceiling hlc.Timestamp
}

// A view is a primary's side of one.
type view struct {
	wal.View
	primary *Primary
	seats   []*seat
	// sound ends when a member fails. The others go on granting until the view is dropped.
	sound context.Context
	fail  context.CancelCauseFunc
	drop  context.CancelFunc

	// granted is what a write quorum has granted.
	granted atomic.Pointer[window]
	renewed wait.Signal
}

// A seat is one member of a view.
type seat struct {
	wal.Member
	view        *view
	more, hurry wait.Signal

	// Under the primary's mu:
	granted window
	synced  hlc.Timestamp
}

// startView asks the members for grants.
func (p *Primary) startView(described wal.View) *view {
	v := &view{View: described, primary: p, renewed: wait.NewSignal()}
	v.granted.Store(new(window))
	life, drop := context.WithCancel(p.life)
	v.sound, v.fail = context.WithCancelCause(life)
	v.drop = drop
	for _, m := range v.Members {
		v.seats = append(v.seats, &seat{Member: m, view: v, more: wait.NewSignal()})
	}
	for _, s := range v.seats {
		p.node.attach(life, s)
	}
	return v
}

// quorum returns the highest value that a write quorum of the seats has reached. The caller holds the primary's mu.
func quorum[T cmp.Ordered](v *view, value func(*seat) T) T {
	values := make([]T, 0, MaxReplicas)
	for _, s := range v.seats {
		values = append(values, value(s))
	}
	slices.Sort(values)
	return values[len(values)-v.WriteQuorum]
}

// awaitGrants returns once every member has given one, or one has failed.
func (v *view) awaitGrants(ctx context.Context) error {
	for {
		v.primary.mu.Lock()
		waiting := slices.ContainsFunc(v.seats, func(s *seat) bool { return s.granted.ceiling == 0 })
		v.primary.mu.Unlock()
		if !waiting {
			return nil
		}
		select {
		case <-v.renewed:
		case <-v.sound.Done():
			return context.Cause(v.sound)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (s *seat) fail(cause error) { s.view.fail(fmt.Errorf("node %q: %w", s.Node, cause)) }

func (s *seat) order(kind pb.Order_Kind) *pb.Order {
	order := newOrder(kind, s.view.primary.Cell, s.view.ID, s.Disk)
	order.Stored = int64(s.view.primary.stored)
	return order
}

func (s *seat) beat(ceiling hlc.Timestamp) *pb.Order {
	s.view.primary.mu.Lock()
	defer s.view.primary.mu.Unlock()
	order := s.order(pb.Order_BEAT)
	order.Ceiling = int64(ceiling)
	return order
}

func (s *seat) renew(granted window) {
	v, p := s.view, s.view.primary
	p.mu.Lock()
	s.granted = granted
	v.granted.Store(&window{
		quorum(v, func(s *seat) time.Duration { return s.granted.until }),
		quorum(v, func(s *seat) hlc.Timestamp { return s.granted.ceiling }),
	})
	p.mu.Unlock()
	v.renewed.Raise()
	p.resume()
}

// feed sends a member what it and the bucket both lack, with one call in flight, until the view is no longer sound.
func (s *seat) feed() {
	for s.view.sound.Err() == nil {
		if order := s.nextAppend(); order == nil {
			_ = wait.For(s.view.sound, s.more) // the loop looks at the context
		} else if err := s.append(order); err != nil {
			s.fail(err)
		}
	}
}

func (s *seat) nextAppend() *pb.Order {
	p := s.view.primary
	p.mu.Lock()
	defer p.mu.Unlock()
	lacking, n := p.tail.above(s.synced), 0
	for size := 0; n < len(lacking) && (n == 0 || size+len(lacking[n].Records) <= appendBytes); n++ {
		size += len(lacking[n].Records)
	}
	if n == 0 {
		return nil
	}
	order := s.order(pb.Order_APPEND)
	order.Batches = lacking[:n].messages()
	return order
}

func (s *seat) append(order *pb.Order) error {
	p := s.view.primary
	ctx, cancel := context.WithTimeout(s.view.sound, appendTimeout)
	defer cancel()
	reply, err := p.node.call(ctx, s.Address, order)
	if err == nil {
		err = refusal(reply.GetAnswers()[0])
	}
	if err != nil {
		return err
	}
	p.mu.Lock()
	s.synced = hlc.Timestamp(order.GetBatches()[len(order.GetBatches())-1].GetLast())
	p.mu.Unlock()
	p.OnSynced()
	return nil
}
