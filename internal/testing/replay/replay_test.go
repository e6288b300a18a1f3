//go:build replay

package replay

import (
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAFrozenOwnersTimersWaitWhileTimeGoesOn(t *testing.T) {
	Run(t, 1, func(t *testing.T) {
		const process Owner = 1
		var (
			began                = time.Now()
			slept, fired, locked time.Duration
			held                 sync.Mutex
			group                sync.WaitGroup
		)
		held.Lock()
		leave := process.Enter()
		group.Go(func() {
			time.Sleep(time.Second)
			slept = time.Since(began)
			held.Unlock()
		})
		time.AfterFunc(time.Second, func() { fired = time.Since(began) })
		leave()
		group.Go(func() {
			held.Lock()
			defer held.Unlock()
			locked = time.Since(began)
		})

		time.Sleep(time.Millisecond)
		process.Freeze()
		time.Sleep(time.Minute - time.Millisecond)
		process.Thaw()
		time.Sleep(time.Second)
		group.Wait()
		assert.Equal(t, []time.Duration{time.Minute, time.Minute, time.Minute}, []time.Duration{slept, fired, locked})
	})
}

func TestASelectOnTwoTimersDoesNotGoByTheirAddresses(t *testing.T) {
	// winners returns which case is taken, in each of many selects on two timers that are due together.
	winners := func(lowerFirst bool) (cases []int) {
		Run(t, 1, func(*testing.T) {
			for range 32 {
				first, second := time.After(time.Second), time.After(time.Second)
				if (reflect.ValueOf(first).Pointer() < reflect.ValueOf(second).Pointer()) != lowerFirst {
					first, second = second, first
				}
				select {
				case <-first:
					cases = append(cases, 1)
				case <-second:
					cases = append(cases, 2)
				}
			}
		})
		return cases
	}
	assert.Equal(t, winners(true), winners(false))
}
