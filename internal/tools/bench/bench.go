// Package bench puts the same load on any key-value store, and measures it.
package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sync/errgroup"
)

// A Store is what takes the load. Each write is durable when it returns.
type Store interface {
	Put(ctx context.Context, key, value []byte) error
	// Get fails if the key has no value.
	Get(ctx context.Context, key []byte) error
	// Update reads the keys and writes what change makes of each, as one transaction that it repeats after a conflict.
	Update(ctx context.Context, change func(old []byte) []byte, keys ...[]byte) error
}

// A Work is what each operation does.
type Work string

// The kinds of work.
const (
	Put    Work = "put"
	Get    Work = "get"
	Update Work = "update"
	// Pair updates a key in each half of the keys.
	Pair Work = "pair"
	// Counter has all clients update one key.
	Counter Work = "counter"
)

// A Load is a number of clients that each repeat an operation on random keys.
type Load struct {
	Work                     Work
	Clients, Keys, ValueSize int
	Duration                 time.Duration
	Prefix                   string
}

// Default is the load that the command starts from.
var Default = Load{Work: Put, Clients: 64, Keys: 10_000, ValueSize: 256, Duration: 10 * time.Second, Prefix: "bench/"}

// The most that a Load may have.
const maxClients, maxKeys, maxValueSize = 10_000, 10_000_000, 1 << 20

// Validate refuses a load that cannot be run.
func (l Load) Validate() error {
	switch {
	case l.operation(nil, nil) == nil:
		return fmt.Errorf("the work is %q: want put, get, update, pair or counter", l.Work)
	case l.Clients < 1 || l.Clients > maxClients:
		return fmt.Errorf("the clients must be from 1 to %d", maxClients)
	case l.Keys < 2 || l.Keys > maxKeys:
		return fmt.Errorf("the keys must be from 2 to %d", maxKeys)
	case l.ValueSize < 1 || l.ValueSize > maxValueSize:
		return fmt.Errorf("the size of a value must be from 1 to %d bytes", maxValueSize)
	case l.Duration <= 0:
		return errors.New("the duration must be above zero")
	case l.Prefix == "":
		return errors.New("the prefix cannot be empty")
	}
	return nil
}

// Key returns the prefix and eight hex digits. The keys are spread evenly, so the prefix and "8" is their middle.
func (l Load) Key(i int) []byte {
	key, n := append(make([]byte, 0, len(l.Prefix)+8), l.Prefix...), (uint64(i)<<32+uint64(l.Keys)-1)/uint64(l.Keys)
	for shift := 28; shift >= 0; shift -= 4 {
		key = append(key, "0123456789abcdef"[n>>shift&15])
	}
	return key
}

// values returns a source of values that do not compress.
func (l Load) values() func() []byte {
	noise := make([]byte, 1<<20+l.ValueSize)
	for i := range noise {
		noise[i] = byte(rand.Uint32())
	}
	return func() []byte { return noise[rand.N(1<<20):][:l.ValueSize:l.ValueSize] }
}

// increment counts up in a copy of the value.
func increment(old []byte) []byte {
	value := append([]byte(nil), old...)
	for i := range value {
		value[i]++
		if value[i] != 0 {
			break
		}
	}
	return value
}

func (l Load) operation(s Store, value func() []byte) func(context.Context) error {
	return map[Work]func(context.Context) error{
		Put:     func(ctx context.Context) error { return s.Put(ctx, l.Key(rand.N(l.Keys)), value()) },
		Get:     func(ctx context.Context) error { return s.Get(ctx, l.Key(rand.N(l.Keys))) },
		Update:  func(ctx context.Context) error { return s.Update(ctx, increment, l.Key(rand.N(l.Keys))) },
		Counter: func(ctx context.Context) error { return s.Update(ctx, increment, l.Key(0)) },
		Pair: func(ctx context.Context) error {
			return s.Update(ctx, increment, l.Key(rand.N(l.Keys/2)), l.Key(l.Keys-1-rand.N(l.Keys/2)))
		},
	}[l.Work]
}

// Fill gives every key a value.
func (l Load) Fill(ctx context.Context, s Store) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(Default.Clients)
	for i, value := 0, l.values(); i < l.Keys && ctx.Err() == nil; i++ {
		group.Go(func() error { return s.Put(ctx, l.Key(i), value()) })
	}
	return group.Wait()
}

// A Result counts only operations that succeeded, since the first failure ends a run.
type Result struct {
	Operations    int64
	Elapsed       time.Duration
	P50, P99, Max time.Duration
}

// Rate is the operations a second.
func (r Result) Rate() float64 { return float64(r.Operations) / r.Elapsed.Seconds() }

// ballast keeps the clients, whose heap is tiny, from spending the machine on garbage collection.
const ballast = 64 << 20

// patience is how long past its end a run waits for the last operations.
const patience = time.Minute

// Run needs a store that has been filled, unless the work is Put.
func (l Load) Run(ctx context.Context, s Store) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, l.Duration+patience)
	defer cancel()
	defer runtime.KeepAlive(make([]byte, ballast))
	newTimes := func() *hdrhistogram.Histogram { return hdrhistogram.New(100, int64(l.Duration+2*patience), 2) }
	operation, times := l.operation(s, l.values()), make([]*hdrhistogram.Histogram, l.Clients)
	for i := range times {
		times[i] = newTimes()
	}
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for _, own := range times {
		group.Go(func() (err error) {
			for last := time.Since(began); err == nil && last < l.Duration; {
				if err = operation(ctx); err == nil {
					now := time.Since(began)
					err, last = own.RecordValue(int64(now-last)), now
				}
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Result{}, err
	}
	elapsed, all := time.Since(began), newTimes()
	for _, own := range times {
		all.Merge(own)
	}
	return Result{all.TotalCount(), elapsed, time.Duration(all.ValueAtPercentile(50)), time.Duration(all.ValueAtPercentile(99)), time.Duration(all.Max())}, nil
}
