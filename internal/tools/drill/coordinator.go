package drill

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/oklog/ulid/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/coordinator"
	"github.com/picketdb/picket/internal/embedded"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
)

const tellerName = "teller"

// Coordinator shows that a coordinator that has been replaced cannot commit what it staged.
func Coordinator(ctx context.Context, s Stage) error {
	config := s.config("cells", "m")
	n, err := embedded.OpenAll(ctx, config)
	if err != nil {
		return err
	}
	s.say("Two cells are open, and stay with one writer, so no fence comes into this.")
	late, err := depose(ctx, s, n)
	if err := errors.Join(err, n.Close()); err != nil {
		return err
	}
	if n, err = embedded.OpenAll(ctx, config); err != nil {
		return err
	}
	home, err := n.Writer(ctx, n.Cells()[0])
	if err == nil {
		_, verdict := home.Commit(ctx, late.request, late.proposal)
		err = expectGuarded(s, "The cells replay their logs. The same commit is sent again", verdict)
	}
	if err := errors.Join(err, n.Close()); err != nil {
		return err
	}
	all, err := s.read(ctx)
	if err != nil {
		return err
	}
	if !maps.Equal(all, map[string]string{"alice": "new", "zoe": "new"}) {
		return broken("a reader should see only the successor's writes, and sees %v", all)
	}
	s.say("A reader sees the successor's writes in both cells, and none of the old coordinator's.")
	return nil
}

// A stall is a router that holds up the one commit that it is sent.
type stall struct {
	coordinator.Router
	reached, resume chan struct{}
	request         kv.Request
	proposal        kernel.Proposal
}

type stalledCell struct {
	coordinator.Cell
	stall *stall
}

func (s *stall) Reach(ctx context.Context, info catalog.Cell) (coordinator.Cell, error) {
	c, err := s.Router.Reach(ctx, info)
	return stalledCell{c, s}, err
}

func (c stalledCell) Commit(ctx context.Context, r kv.Request, p kernel.Proposal) (hlc.Timestamp, error) {
	if c.stall.request.Writes == nil {
		c.stall.request, c.stall.proposal = r, p
		close(c.stall.reached)
	}
	if err := wait.For(ctx, c.stall.resume); err != nil {
		return 0, err
	}
	return c.Cell.Commit(ctx, r, p)
}

func startTeller(ctx context.Context, n *embedded.Node, router coordinator.Router) (*coordinator.Coordinator, error) {
	epoch, err := catalog.NextEpoch(ctx, n.Bucket, tellerName, ulid.Make().String(), 0)
	if err != nil {
		return nil, err
	}
	return coordinator.New(n.Catalog.Settings, tellerName, epoch, n.Clock(), router, n.Logger), nil
}

// writeBoth has alice's cell as its home, since that key is the longer.
func writeBoth(n *embedded.Node, value string) kv.Request {
	now := n.Clock().Now()
	return kv.Request{Age: now, Snapshot: now, Writes: []kv.Write{
		{Key: []byte("alice"), Value: []byte(value)}, {Key: []byte("zoe"), Value: []byte(value)},
	}}
}

// depose returns the commit that came too late.
func depose(ctx context.Context, s Stage, n *embedded.Node) (*stall, error) {
	late := &stall{Router: n, reached: make(chan struct{}), resume: make(chan struct{})}
	old, err := startTeller(ctx, n, late)
	if err != nil {
		return nil, err
	}
	defer old.Close(ctx)
	ctx, cancel := context.WithCancel(ctx)
	var verdict error
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, verdict = old.Commit(ctx, writeBoth(n, "old"))
	}()
	defer func() { cancel(); <-done }()
	select {
	case <-late.reached:
	case <-done:
		return nil, fmt.Errorf("stage: %w", verdict)
	}
	s.say("Coordinator %q, epoch %d, stages a write to zoe, and stalls before it commits at alice's cell.", tellerName, old.Epoch())
	if err := forceAbort(ctx, s, n); err != nil {
		return nil, err
	}
	close(late.resume)
	<-done
	return late, expectGuarded(s, "The old coordinator resumes, and sends its commit", verdict)
}

func forceAbort(ctx context.Context, s Stage, n *embedded.Node) error {
	successor, err := startTeller(ctx, n, n)
	if err != nil {
		return err
	}
	defer successor.Close(ctx)
	participant, err := n.Writer(ctx, n.Cells()[1])
	if err != nil {
		return err
	}
	staged, err := participant.Unfinished(ctx, hlc.Max)
	if err != nil {
		return err
	}
	if err := successor.Recover(ctx, n.Cells()[1], staged); err != nil {
		return err
	}
	s.say("Its successor, epoch %d, finds %d stage in doubt, raises the guard in both logs, and discards the stage.",
		successor.Epoch(), len(staged))
	if _, err := successor.Commit(ctx, writeBoth(n, "new")); err != nil {
		return err
	}
	s.say("The successor commits to the same keys.")
	return nil
}

func expectGuarded(s Stage, attempt string, verdict error) error {
	switch {
	case verdict == nil:
		return broken("the old coordinator's commit was accepted")
	case !kv.CoordinatorReplaced(verdict):
		return broken("the guard should refuse the commit, which got: %v", verdict)
	}
	s.say("%s. It is refused: %v.", attempt, verdict)
	return nil
}
