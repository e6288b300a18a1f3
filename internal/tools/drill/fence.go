package drill

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/drivers"
	"github.com/picketdb/picket/internal/kernel"
)

const firstEdge, successorEdge, zombieEdge = "edge/100/10", "edge/100/99", "edge/100/777"

// Fence shows that a writer that has been replaced cannot commit, though it believes that it holds the lease.
func Fence(ctx context.Context, s Stage) error {
	first, second := s, s
	first.store, second.store = s.store.Join("plain"), s.store.Join("collected")
	s.say("First: a writer stalls, and is replaced.")
	if err := fence(ctx, first, false); err != nil {
		return err
	}
	s.say("Again, with a successor that checkpoints and collects the log before the old writer wakes.")
	return fence(ctx, second, true)
}

func fence(ctx context.Context, s Stage, collect bool) error {
	incumbent, err := s.start(ctx, role{Name: "incumbent", Lease: drillLease})
	if err != nil {
		return err
	}
	defer incumbent.kill()
	if err := incumbent.do(order{actPut, firstEdge}); err != nil {
		return err
	}
	s.say("The incumbent (pid %d) writes edge 100→10.", incumbent.pid())
	if err := incumbent.send(order{actStall, zombieEdge}); err != nil {
		return err
	}
	stalled, err := incumbent.succeed()
	if err != nil {
		return err
	}
	s.say("It begins on edge 100→777, passes its lease check, and stalls before it writes %s.", stalled.Key)
	if err := succeed(ctx, s, collect, stalled.Key); err != nil {
		return err
	}
	id, err := wake(s, incumbent)
	if err != nil {
		return err
	}
	if err := expectEdges(ctx, s); err != nil {
		return err
	}
	incumbent.kill()
	return settle(ctx, s, id)
}

func succeed(ctx context.Context, s Stage, collect bool, slot string) error {
	successor, err := s.start(ctx, role{Name: "successor", Lease: drillLease, Eager: collect})
	if err != nil {
		return err
	}
	defer successor.kill()
	if err := successor.do(order{actPut, successorEdge}); err != nil {
		return err
	}
	s.say("A successor (pid %d) waits out the lease, seals the log, and writes edge 100→99.", successor.pid())
	if err := successor.stop(); err != nil || !collect {
		return err
	}
	left, err := s.list(ctx, path.Dir(slot)+"/")
	if err != nil {
		return err
	}
	if !slices.Equal(left, []string{slot}) {
		return broken("after collection the incumbent's log should be its seal alone, and is %v", left)
	}
	s.say("It checkpoints and collects. Of the incumbent's log, only the seal is left.")
	return nil
}

func (s Stage) list(ctx context.Context, prefix string) (keys []string, err error) {
	driver, err := drivers.Open(ctx, s.store, false)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, driver.Close()) }()
	for entry, err := range bucket.NewClient(driver).List(ctx, prefix, "") {
		if err != nil {
			return nil, err
		}
		keys = append(keys, entry.Key)
	}
	return keys, nil
}

// wake returns the id of the incumbent's commit.
func wake(s Stage, incumbent *process) (kernel.ID, error) {
	if err := incumbent.send(order{Action: actResume}); err != nil {
		return kernel.ID{}, err
	}
	late, err := incumbent.next()
	switch {
	case err != nil:
		return kernel.ID{}, err
	case late.Error == "":
		return kernel.ID{}, broken("the incumbent's write of 100→777 was acknowledged")
	case !late.Fenced:
		return kernel.ID{}, broken("the incumbent should get ErrFenced, and got: %s", late.Error)
	}
	s.say("The incumbent resumes, writes edge 100→777, and gets ErrFenced: %s.", late.Error)
	return kernel.ParseID(late.Unknown)
}

func expectEdges(ctx context.Context, s Stage) error {
	all, err := s.read(ctx)
	if err != nil {
		return err
	}
	if edges := slices.Sorted(maps.Keys(all)); !slices.Equal(edges, []string{firstEdge, successorEdge}) {
		return broken("a reader should see 10 and 99, and sees %s", strings.Join(edges, ", "))
	}
	s.say("A reader sees 10 and 99, and not 777.")
	return nil
}

func settle(ctx context.Context, s Stage, id kernel.ID) error {
	err := using(ctx, s.config("auditor"), func(db *picket.DB) error {
		switch _, err := db.Outcome(ctx, id); {
		case err == nil:
			return broken("the log says that 100→777 committed")
		case !errors.Is(err, picket.ErrRolledBack):
			return err
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.say("A third writer replays the log, is asked about that id, and answers: rolled back.")
	return expectEdges(ctx, s)
}
