// Package txntest checks that a participant keeps the contract that package txn relies on.
package txntest

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/picketdb/picket/txn"
)

// A Subject is a resource seen as counters, so that work done twice shows. Each check uses keys of its own.
type Subject[H any] struct {
	// Resource is under test. Nothing else may end its stages meanwhile.
	Resource txn.Resource[H]
	// Add adds n to the counter at key, which starts at 0. Keys are lower-case letters and digits.
	Add func(ctx context.Context, handle H, key string, n int) error
	// Read returns the counter as any reader sees it. It must not wait for a stage.
	Read func(ctx context.Context, key string) (int, error)
	// Restart crashes what holds the stages, and returns the resource afresh. Only the memory tier may leave it nil.
	Restart func(t *testing.T) txn.Resource[H]
}

// Run runs each check as a subtest. Those of nesting run if the resource is a [txn.Nester].
func Run[H any](t *testing.T, subject Subject[H]) {
	type named struct {
		name string
		run  func(check[H])
	}
	checks := []named{
		{"the name and the tier are valid", check[H].described},
		{"a stage is invisible until it is confirmed", check[H].confirmed},
		{"an aborted stage leaves nothing", check[H].aborted},
		{"failed work leaves nothing", check[H].failed},
		{"stages end one by one", check[H].apart},
		{"confirms at the same time apply once", check[H].raced},
		{"an unknown ID is no error", check[H].unknown},
		{"the longest ID fits", check[H].longest},
	}
	if _, ok := subject.Resource.(txn.Nester[H]); ok {
		checks = append(checks, named{"a failed nest undoes only itself", check[H].nested})
	}
	if subject.Resource.Tier() > txn.Memory || subject.Restart != nil {
		checks = append(checks, named{"stages and their ends outlive a restart", check[H].restarted})
	}
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			c.run(check[H]{&subject, t, ctx})
		})
	}
}

type check[H any] struct {
	*Subject[H]
	t   *testing.T
	ctx context.Context
}

var errWork = errors.New("the work fails on purpose")

func newID() txn.ID {
	return txn.ID{Domain: rand.Uint32(), Coordinator: "txntest", Epoch: 1, Minted: time.Now().UnixMicro()}
}

func (c check[H]) must(what string, err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("%s: %v", what, err)
	}
}

// add is work on the counter that is named after id.
func (c check[H]) add(id txn.ID, n int, result error) func(context.Context, H) error {
	return func(ctx context.Context, handle H) error {
		return errors.Join(c.Add(ctx, handle, id.String(), n), result)
	}
}

func (c check[H]) stage(id txn.ID) txn.ID {
	c.t.Helper()
	c.must("Stage", c.Resource.Stage(c.ctx, id, c.add(id, 1, nil)))
	return id
}

func (c check[H]) expect(when string, id txn.ID, count int, staged bool) {
	c.t.Helper()
	got, err := c.Read(c.ctx, id.String())
	c.must("Read", err)
	ids, err := c.Resource.Staged(c.ctx)
	c.must("Staged", err)
	if listed := slices.Contains(ids, id); got != count || listed != staged {
		c.t.Fatalf("%s, the counter is %d and Staged lists the ID: %t; want %d and %t", when, got, listed, count, staged)
	}
}

func (c check[H]) described() {
	d, err := txn.Open(c.ctx, txn.MemoryLog("txntest", txn.DropTail), []txn.Participant{txn.InProcess(c.Resource.Name())}, txn.Observer())
	c.must("Name", err)
	c.must("Close", d.Close())
	if tier := c.Resource.Tier(); tier < txn.Memory || tier > txn.Replicated {
		c.t.Fatalf("%v is not a tier", tier)
	}
}

func (c check[H]) confirmed() {
	id := c.stage(newID())
	c.expect("after Stage", id, 0, true)
	for _, when := range []string{"after Confirm", "after a second Confirm"} {
		c.must("Confirm", c.Resource.Confirm(c.ctx, id))
		c.expect(when, id, 1, false)
	}
	// A log that has forgotten a commit has it aborted, on the strength of an old listing.
	c.must("Abort", c.Resource.Abort(c.ctx, id))
	c.expect("after an Abort that came late", id, 1, false)
}

func (c check[H]) aborted() {
	id := c.stage(newID())
	for _, when := range []string{"after Abort", "after a second Abort"} {
		c.must("Abort", c.Resource.Abort(c.ctx, id))
		c.expect(when, id, 0, false)
	}
	c.reuse(id)
}

// reuse shows that the counter of id is free for another transaction.
func (c check[H]) reuse(id txn.ID) {
	next := newID()
	c.must("Stage on the same counter", c.Resource.Stage(c.ctx, next, c.add(id, 5, nil)))
	c.must("Confirm", c.Resource.Confirm(c.ctx, next))
	c.expect("after another transaction", id, 5, false)
}

func (c check[H]) failed() {
	id := newID()
	if err := c.Resource.Stage(c.ctx, id, c.add(id, 1, errWork)); !errors.Is(err, errWork) {
		c.t.Fatalf("Stage returned %v, which does not wrap the work's error", err)
	}
	c.expect("after the work failed", id, 0, false)
	c.reuse(id)
}

func (c check[H]) apart() {
	first, second, third := c.stage(newID()), c.stage(newID()), c.stage(newID())
	c.must("Confirm", c.Resource.Confirm(c.ctx, second))
	c.expect("after another was confirmed", first, 0, true)
	c.must("Abort", c.Resource.Abort(c.ctx, first))
	c.expect("after another was aborted", second, 1, false)
	c.expect("after another was aborted", third, 0, true)
	c.must("Abort", c.Resource.Abort(c.ctx, third))
}

func (c check[H]) raced() {
	id := c.stage(newID())
	failures := make([]error, 8)
	var group sync.WaitGroup
	for i := range failures {
		group.Go(func() { failures[i] = c.Resource.Confirm(c.ctx, id) })
	}
	group.Wait()
	c.must("Confirm", errors.Join(failures...))
	c.expect("after 8 Confirms", id, 1, false)
}

func (c check[H]) unknown() {
	c.must("Confirm", c.Resource.Confirm(c.ctx, newID()))
	c.must("Abort", c.Resource.Abort(c.ctx, newID()))
}

func (c check[H]) longest() {
	id := newID()
	id.Domain, id.Epoch, id.Coordinator = id.Domain|1<<31, 1<<31, strings.Repeat("c", 64)
	c.expect("after Stage", c.stage(id), 0, true)
	c.must("Abort", c.Resource.Abort(c.ctx, id))
}

func (c check[H]) nested() {
	id, nester := newID(), c.Resource.(txn.Nester[H])
	c.must("Stage", c.Resource.Stage(c.ctx, id, func(ctx context.Context, handle H) error {
		before := c.add(id, 1, nil)(ctx, handle)
		if err := nester.Nest(ctx, handle, func(ctx context.Context, handle H) error {
			return errors.Join(nester.Nest(ctx, handle, c.add(id, 10, nil)), c.add(id, 100, errWork)(ctx, handle))
		}); !errors.Is(err, errWork) {
			c.t.Errorf("Nest returned %v, which does not wrap the work's error", err)
		}
		return errors.Join(before, nester.Nest(ctx, handle, c.add(id, 1000, nil)))
	}))
	c.expect("after Stage", id, 0, true)
	c.must("Confirm", c.Resource.Confirm(c.ctx, id))
	c.expect("after Confirm", id, 1001, false)
}

func (c check[H]) restarted() {
	if c.Restart == nil {
		c.t.Fatalf("a participant of the %v tier needs a Restart", c.Resource.Tier())
	}
	kept, confirmed, aborted := c.stage(newID()), c.stage(newID()), c.stage(newID())
	c.must("Confirm", c.Resource.Confirm(c.ctx, confirmed))
	before := c.identity()
	c.Resource = c.Restart(c.t)
	if c.identity() != before {
		c.t.Fatal("the identity has changed")
	}
	c.expect("after a restart", confirmed, 1, false)
	c.expect("after a restart", kept, 0, true)
	c.must("Confirm", c.Resource.Confirm(c.ctx, kept))
	c.must("Abort", c.Resource.Abort(c.ctx, aborted))
	c.expect("after a restart and Confirm", kept, 1, false)
	c.expect("after a restart and Abort", aborted, 0, false)
}

func (c check[H]) identity() string {
	identified, ok := c.Resource.(txn.Identified)
	if !ok {
		return ""
	}
	identity, err := identified.Identity(c.ctx)
	c.must("Identity", err)
	return identity
}
