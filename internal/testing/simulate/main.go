// Simulate builds the simulation so that it replays, and runs each seed in a process of its own.
// It is run from the root of the module, by make sim, replay, soak and mutants.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

type options struct {
	seed, seeds                  uint64
	soak                         time.Duration
	replay, history, race, cover bool
	profile, only                string
	mutants, record              bool
}

func main() {
	o := options{seeds: 100}
	flag.Func("seed", "the `number` of the first seed", decimal(&o.seed))
	flag.Func("seeds", "the `number` of seeds to run (default 100)", decimal(&o.seeds))
	flag.DurationVar(&o.soak, "soak", 0, "run seeds for this long, in place of a number of them")
	flag.BoolVar(&o.replay, "replay", false, "run each seed twice, require the same history, and print its hash")
	flag.BoolVar(&o.history, "history", false, "print each history")
	flag.BoolVar(&o.race, "race", false, "build with the race detector")
	flag.BoolVar(&o.cover, "cover", false, "require the seeds to reach most statements of the core")
	flag.StringVar(&o.profile, "coverprofile", "", "with -cover, write a profile to this `file`")
	flag.BoolVar(&o.mutants, "mutants", false, "break each rule in turn, and require its recorded seed or test to notice")
	flag.BoolVar(&o.record, "record", false, "with -mutants, search from the first seed for each, and write down the one that notices")
	flag.StringVar(&o.only, "only", "", "with -mutants, try only those whose names have this `text`")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// decimal parses a flag. Package flag would take 010 for 8.
func decimal(n *uint64) func(string) error {
	return func(text string) (err error) {
		if *n, err = strconv.ParseUint(text, 10, 64); err != nil {
			return errors.New("it must be a whole number, from 0")
		}
		return nil
	}
}

func run(o options) (err error) {
	if o.seeds == 0 || o.soak < 0 {
		return errors.New("there is no seed to run: -seeds and -soak must be above 0")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	w, err := newWorkshop(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.close()) }()
	if o.mutants {
		return runMutants(ctx, w, o)
	}
	return runSeeds(ctx, w, o)
}
