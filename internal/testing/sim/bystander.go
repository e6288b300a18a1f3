package sim

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/node"
)

// A bystander reads the bucket beside the nodes. Now and then a listing is slow, so that it has the logs as of different times.
type bystander struct {
	node.Config
	simulation *simulation
	dice       *dice
	// resume ends the hang of a log that it has provoked.
	resume atomic.Pointer[func()]
}

func (s *simulation) newBystander(name string, d *dice, options ...picket.Option) *bystander {
	p := s.World.Process(name, options...)
	b := &bystander{Config: p.Config, simulation: s, dice: d}
	b.resume.Store(new(func() {}))
	p.SetPlan(func(r fault.Request) fault.Fault {
		if r.Kind != bucket.KindList || !d.percent(7) {
			return fault.Fault{}
		}
		s.later(10*time.Millisecond, *b.resume.Load())
		return fault.Fault{Delay: d.between(0, time.Second)}
	})
	return b
}

// provoke may hold up one cell's log until the next slow listing. Its commits then land
// below the bystander's revision, after it has read that log and before it has read another.
func (b *bystander) provoke(ctx context.Context) {
	if !b.dice.percent(40) {
		return
	}
	resume := b.simulation.hangLog(ctx, registers[b.dice.below(len(registers))])
	b.simulation.later(2*time.Second, resume)
	time.Sleep(b.dice.between(0, time.Second))
	b.resume.Store(&resume)
}
