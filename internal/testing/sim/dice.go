package sim

import (
	"math/rand/v2"
	"sync"
	"time"
)

// dice are one stream of a seed's random numbers. They are safe for concurrent use.
type dice struct {
	mu     sync.Mutex
	random *rand.Rand
}

func newDice(seed, stream uint64) *dice { return &dice{random: rand.New(rand.NewPCG(seed, stream))} }

// fork returns a new stream, for an actor of its own.
func (d *dice) fork() *dice { return &dice{random: d.source()} }

// source is fork for code that takes a generator.
func (d *dice) source() *rand.Rand { return rand.New(rand.NewPCG(uint64(d.below(1<<30)), 0)) }

func (d *dice) below(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.random.IntN(n)
}

func (d *dice) percent(p int) bool { return d.below(100) < p }

func (d *dice) between(low, high time.Duration) time.Duration {
	return low + time.Duration(d.below(int((high-low)/time.Microsecond)+1))*time.Microsecond
}

func oneOf[T any](d *dice, choices ...T) T { return choices[d.below(len(choices))] }

// someOf may pick one more than once.
func someOf[T any](d *dice, n int, choices []T) (picked []T) {
	for range n {
		picked = append(picked, oneOf(d, choices...))
	}
	return picked
}
