package wait

import (
	"cmp"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Parallel calls f with each number below n, up to limit at a time, and returns the first error once all calls have ended.
// After an error it starts no more.
//
// Each worker starts the next only when it gets to run. So calls that wait for the network soon have all the workers,
// and calls that need only the processor share a few, which saves growing a stack for each.
func Parallel(n, limit int, f func(i int) error) error {
	var (
		next    atomic.Int64
		workers errgroup.Group
		work    func(number int) error
	)
	work = func(number int) error {
		if number < limit && int(next.Load())+1 < n {
			workers.Go(func() error {
				GrowStack()
				return work(number + 1)
			})
		}
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			if err := f(i); err != nil {
				next.Store(int64(n))
				return err
			}
		}
		return nil
	}
	err := work(1)
	return cmp.Or(workers.Wait(), err)
}
