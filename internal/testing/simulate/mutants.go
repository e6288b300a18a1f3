package main

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/picketdb/picket/internal/testing/replay"
)

// recordedSeeds has, by a mutant's name, a seed that notices it.
//
//go:embed mutant_seeds.json
var recordedSeeds []byte

const (
	recordFile = "internal/testing/simulate/mutant_seeds.json"
	// searchSeeds is how far a search for a seed goes: through the seeds that CI runs.
	searchSeeds = 300
)

// verdict tells a check that has noticed from a mutant that has merely crashed.
var verdict = regexp.MustCompile(`(P\d[:,] |a watch |a lease |commits did not resume|broken invariant: ).*`)

// A trial has all that is needed to try the mutants.
type trial struct {
	sim binary
	// tests are by their packages. They run on the stock runtime, and with no invariants, as make test runs them.
	tests map[string]binary
	seeds map[string]uint64
	// allSeeds also tries the seeds of mutants that their tests have caught.
	allSeeds bool
	// passed has the tests that have been seen to pass with no mutant on. Many serve several.
	passed sync.Map
}

func newTrial(ctx context.Context, w *workshop, chosen []mutant, allSeeds bool) (_ *trial, err error) {
	t, mutated := &trial{tests: map[string]binary{}, allSeeds: allSeeds}, replay.Overlay{}
	if err := cmp.Or(json.Unmarshal(recordedSeeds, &t.seeds), mutate(mutated, w.root), mutate(w.overlay, w.root)); err != nil {
		return nil, err
	}
	if allSeeds || slices.ContainsFunc(chosen, func(m mutant) bool { return m.test == "" }) {
		if t.sim, err = w.build(ctx, simPackage); err != nil {
			return nil, err
		}
	}
	for _, m := range chosen {
		if pkg, _, ok := strings.Cut(m.test, "."); ok && t.tests[pkg].path == "" {
			if t.tests[pkg], err = w.buildWith(ctx, mutated, pkg); err != nil {
				return nil, err
			}
		}
	}
	return t, nil
}

// A catch is how a mutant was noticed.
type catch struct {
	mutant
	byTest, bySeed bool
	seed           uint64
	failure        string
}

func (c catch) String() string {
	text := c.name + ":"
	if c.byTest {
		text += "\n    fails " + c.test
	}
	if c.bySeed {
		text += fmt.Sprintf("\n    fails seed %d, with: %.110s", c.seed, c.failure)
	}
	return text
}

// runMutants requires each mutant to fail its test, if it has one, and otherwise a seed.
//
// A change to the product changes what each seed does, so a recorded seed may stop noticing. If the mutant has
// no test, that costs a search, which is as repeatable as the seeds are. With -record, all are searched for.
func runMutants(ctx context.Context, w *workshop, o options) error {
	chosen := slices.DeleteFunc(slices.Clone(mutants), func(m mutant) bool { return !strings.Contains(m.name, o.only) })
	if len(chosen) == 0 {
		return fmt.Errorf("no mutant has %q in its name", o.only)
	}
	t, err := newTrial(ctx, w, chosen, o.record || o.only != "")
	if err != nil {
		return err
	}
	var missed error
	found, outdated := map[string]uint64{}, 0
	if o.only != "" {
		found = maps.Clone(t.seeds) // the others keep theirs
	}
	try := func(ctx context.Context, m mutant) (catch, error) { return t.try(ctx, m, o.record) }
	for c, err := range inOrder(ctx, slices.Values(chosen), try) {
		if ctx.Err() != nil {
			break
		}
		delete(found, c.name)
		if err != nil {
			missed = errors.Join(missed, fmt.Errorf("mutant %q: %w", c.name, err))
			continue
		}
		fmt.Println(c)
		if c.bySeed {
			found[c.name] = c.seed
		}
		if seed, recorded := t.seeds[c.name]; t.triesSeeds(c) && (recorded != c.bySeed || recorded && seed != c.seed) {
			outdated++
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if o.record {
		text, err := json.MarshalIndent(found, "", "  ")
		return errors.Join(missed, err, os.WriteFile(recordFile, append(text, '\n'), 0o600))
	}
	if outdated > 0 {
		fmt.Printf("%d of the recorded seeds are out of date: make mutants RECORD=1 finds new ones\n", outdated)
	}
	if missed == nil {
		fmt.Printf("all %d mutants were caught\n", len(chosen))
	}
	return missed
}

func (t *trial) try(ctx context.Context, m mutant, search bool) (c catch, err error) {
	c = catch{mutant: m, byTest: m.test != ""}
	if c.byTest {
		if err := t.tryTest(ctx, m); err != nil {
			return c, err
		}
	}
	if seed, recorded := t.seeds[m.name]; recorded && t.triesSeeds(c) {
		if err := t.trySeed(ctx, &c, seed); err != nil {
			return c, err
		}
	}
	for seed := uint64(0); !c.bySeed && (search || !c.byTest) && seed < searchSeeds; seed++ {
		if err := t.trySeed(ctx, &c, seed); err != nil {
			return c, err
		}
	}
	if !c.bySeed && !c.byTest {
		return c, fmt.Errorf("none of the first %d seeds notices it", searchSeeds)
	}
	return c, nil
}

func (t *trial) triesSeeds(c catch) bool { return t.allSeeds || !c.byTest }

// tryTest requires the test to pass with the mutant off, and to fail with it on.
func (t *trial) tryTest(ctx context.Context, m mutant) error {
	pkg, name, _ := strings.Cut(m.test, ".")
	args := []string{"-test.run", "^" + name + "$", "-test.v"}
	if _, passed := t.passed.Load(m.test); !passed {
		off, err := t.tests[pkg].run(ctx, nil, args...)
		if err != nil {
			return err
		}
		if !strings.Contains(off.stdout, "--- PASS: "+name+" ") {
			return fmt.Errorf("%s does not pass without it:\n%s", m.test, off.stdout+off.stderr)
		}
		t.passed.Store(m.test, true)
	}
	on, err := t.tests[pkg].run(ctx, m.environment(), args...)
	if err == nil && !on.failed {
		return fmt.Errorf("%s passes", m.test)
	}
	return err
}

// trySeed notes the seed in c if it fails with the mutant on. It must then pass with the mutant off.
func (t *trial) trySeed(ctx context.Context, c *catch, seed uint64) error {
	on, err := t.sim.runSeed(ctx, seed, c.environment())
	if err != nil || !verdict.MatchString(on.Failure) {
		return err
	}
	off, err := t.sim.runSeed(ctx, seed, nil)
	if off.Failure != "" {
		return fmt.Errorf("seed %d fails without it: %s", seed, off.Failure)
	}
	c.bySeed, c.seed, c.failure = true, seed, verdict.FindString(on.Failure)
	return err
}
