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
	"time"
)

type options struct {
	seed, seeds                  uint64
	soak                         time.Duration
	replay, history, race, cover bool
	profile                      string
	mutants, record              bool
}

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", 0, "the first seed")
	flag.Uint64Var(&o.seeds, "seeds", 100, "how many seeds to run")
	flag.DurationVar(&o.soak, "soak", 0, "run seeds for this long, in place of a number of them")
	flag.BoolVar(&o.replay, "replay", false, "run each seed twice, require the same history, and print its hash")
	flag.BoolVar(&o.history, "history", false, "print each history")
	flag.BoolVar(&o.race, "race", false, "build with the race detector")
	flag.BoolVar(&o.cover, "cover", false, "require the seeds to reach most statements of the core")
	flag.StringVar(&o.profile, "coverprofile", "", "with -cover, write a profile to this `file`")
	flag.BoolVar(&o.mutants, "mutants", false, "break each rule in turn, and require its recorded seed or test to notice")
	flag.BoolVar(&o.record, "record", false, "with -mutants, search from the first seed for each, and write down the one that notices")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(o options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	w, err := newWorkshop(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.close()) }()
	if o.mutants {
		return runMutants(ctx, w, o.record)
	}
	return runSeeds(ctx, w, o)
}
