package sim

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
)

// startOperator looks at the nodes as a status page and a scraper do. That must not disturb them, whatever state they are in.
func (s *simulation) startOperator(ctx context.Context, group *sync.WaitGroup) {
	d := s.dice.fork()
	group.Go(func() {
		for wait.Sleep(ctx, d.between(0, 3*time.Second)) == nil {
			asking, cancel := context.WithTimeout(ctx, 2*time.Second)
			m := oneOf(d, s.Machines...)
			err := m.within(asking, func(ctx context.Context, p *process) error {
				member := p.member.Load()
				member.AwaitStart(ctx)
				member.Reports(ctx)
				_, err := member.Metrics.Gather()
				return errors.Join(err, member.Healthy(ctx))
			})
			cancel()
			s.history.note("an operator looks at %s, and finds: %v", m.Name, err)
		}
	})
}
