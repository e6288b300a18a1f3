package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"
)

// inOrder runs f for each input, on all processors, and yields the outputs in the order of the inputs.
func inOrder[In, Out any](ctx context.Context, inputs iter.Seq[In], f func(context.Context, In) (Out, error)) iter.Seq2[Out, error] {
	type result struct {
		out Out
		err error
	}
	return func(yield func(Out, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		// The queue is longer than the processors are many, so that one slow input leaves none of them idle.
		queue, processors := make(chan chan result, 8*runtime.NumCPU()), make(chan struct{}, runtime.NumCPU())
		go func() {
			defer close(queue)
			for in := range inputs {
				processors <- struct{}{}
				done := make(chan result, 1)
				queue <- done
				go func() {
					defer func() { <-processors }()
					out, err := f(ctx, in)
					done <- result{out, err}
				}()
				if ctx.Err() != nil {
					return
				}
			}
		}()
		wanted := true
		for done := range queue {
			r := <-done
			if wanted && !yield(r.out, r.err) {
				wanted = false
				cancel()
			}
		}
		cancel()
	}
}

func (o options) eachSeed() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		began := time.Now()
		more := func(done uint64) bool { return time.Since(began) < o.soak || o.soak == 0 && done < o.seeds }
		for done := uint64(0); more(done); done++ {
			if !yield(o.seed + done) {
				return
			}
		}
	}
}

// A campaign is one binary's run of many seeds.
type campaign struct {
	options
	sim     binary
	scratch string

	ran      int
	cpu      time.Duration
	counts   map[string]int
	coverage coverage
}

func runSeeds(ctx context.Context, w *workshop, o options) (err error) {
	var flags []string
	if o.race {
		flags = append(flags, "-race")
	}
	if o.cover {
		flags = append(flags, coverFlag())
	}
	c := &campaign{options: o, scratch: w.dir, counts: map[string]int{}, coverage: coverage{}}
	if c.sim, err = w.build(ctx, simPackage, flags...); err != nil {
		return err
	}
	if o.replay {
		if err := testOverlay(ctx, w); err != nil {
			return err
		}
	}
	for result, err := range inOrder(ctx, o.eachSeed(), c.runSeed) {
		if ctx.Err() != nil {
			break
		}
		if err == nil {
			err = c.take(o.seed+uint64(c.ran), result)
		}
		if err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return fmt.Errorf("stopped after %d seeds, which all passed: %w", c.ran, context.Cause(ctx))
	}
	return c.sumUp()
}

// testOverlay runs the tests of package replay that need the overlay.
func testOverlay(ctx context.Context, w *workshop) error {
	tests, err := w.build(ctx, "internal/testing/replay")
	if err != nil {
		return err
	}
	ended, err := tests.run(ctx, nil)
	if ended.failed {
		return errors.New(ended.stdout + ended.stderr)
	}
	return err
}

func (c *campaign) profileOf(seed uint64) string {
	return filepath.Join(c.scratch, fmt.Sprint(seed, ".cover"))
}

func (c *campaign) runSeed(ctx context.Context, seed uint64) (outcome, error) {
	var args []string
	if c.history || c.replay {
		args = append(args, "-history")
	}
	if c.cover {
		args = append(args, "-test.coverprofile", c.profileOf(seed))
	}
	first, err := c.sim.runSeed(ctx, seed, nil, args...)
	if err != nil || !c.replay {
		return first, err
	}
	// The collector runs at other times, so objects get other addresses.
	second, err := c.sim.runSeed(ctx, seed, []string{"GOGC=150"}, args...)
	if err == nil && first.Hash != second.Hash {
		err = fmt.Errorf("seed %d does not replay. The usual cause is a range over a map with pointers for keys.\n%s", seed, firstDifference(first.history, second.history))
	}
	return first, err
}

func firstDifference(a, b string) string {
	same := 0
	for i := 0; i < min(len(a), len(b)) && a[i] == b[i]; i++ {
		if a[i] == '\n' {
			same = i + 1
		}
	}
	return fmt.Sprintf("One history goes on with:\n%.600s\n\nThe other with:\n%.600s", a[same:], b[same:])
}

func (c *campaign) take(seed uint64, o outcome) error {
	if c.history || c.replay && o.Failure != "" {
		fmt.Print(o.history)
	}
	if c.replay {
		fmt.Printf("seed %d: %s\n", seed, o.Hash)
	}
	if o.Failure != "" {
		again := fmt.Sprintf("make replay SEED=%d SEEDS=1", seed)
		if c.race {
			again = fmt.Sprintf("make race-sim SEED=%d SEEDS=1", seed)
		}
		return fmt.Errorf("seed %d failed: %s\n\nTo see it again: %s", seed, o.Failure, again)
	}
	c.ran++
	c.cpu += o.cpu
	for what, count := range o.Counts {
		c.counts[what] += count
	}
	if c.cover {
		return c.coverage.add(c.profileOf(seed))
	}
	return nil
}

// manySeeds is enough for every kind of work to have been done.
const manySeeds = 100

func (c *campaign) sumUp() (err error) {
	fmt.Fprintf(os.Stderr, "%d seeds passed, in %.2f s of processor time each\n", c.ran, c.cpu.Seconds()/float64(max(c.ran, 1)))
	for _, what := range slices.Sorted(maps.Keys(c.counts)) {
		fmt.Fprintf(os.Stderr, "%8d %s\n", c.counts[what], what)
		if c.counts[what] == 0 && c.ran >= manySeeds {
			err = errors.Join(err, fmt.Errorf("there were no %s, so their checks mean nothing", what))
		}
	}
	if c.counts["operations that succeeded"] < 20*c.ran && c.ran >= manySeeds {
		err = errors.Join(err, errors.New("too few operations succeeded for the checks to mean anything"))
	}
	if c.cover {
		err = errors.Join(err, c.coverage.judge(), c.coverage.save(c.profile))
	}
	return err
}
