// Package joined is a member of a cluster inside a user's program. It serves that program and its peers, and has no other door.
package joined

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/cluster/membership"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/storage/placement"
)

// writersPoll is the least time between two looks for the cells' writers.
const writersPoll = 20 * time.Millisecond

// quietWait is how long Join waits before it logs what for.
const quietWait = 3 * time.Second

var endpoint = regexp.MustCompile(`^[^/\\]+:[0-9]+$`)

// Join returns once the process can reach the database. It creates that if there is none.
func Join(ctx context.Context, config node.Config) (*Process, error) {
	if endpoint.MatchString(config.Store) {
		return nil, fmt.Errorf("%w: %q looks like a node's address, and Join takes a store: use Dial, or for a directory of that name put ./ before it",
			kv.ErrConfig, config.Store)
	}
	p, err := join(ctx, config, node.DefaultMaxOffset)
	// A program has no setting for it, and takes that of the nodes.
	if other, ok := errors.AsType[*membership.OffsetError](err); ok {
		return join(ctx, config, other.Theirs)
	}
	return p, err
}

func join(ctx context.Context, config node.Config, maxOffset time.Duration) (*Process, error) {
	settings := cluster.Config{Heartbeat: config.Heartbeat, MaxOffset: maxOffset, Splitting: cluster.DefaultSplitting}
	if err := settings.Validate(config); err != nil {
		return nil, err
	}
	store, err := node.OpenStore(ctx, config)
	if err != nil {
		return nil, err
	}
	// Instances of a program share their settings, and often their host. Under one name they would refuse each other.
	store.Name = placement.JoinedName(store.Name, store.HolderID())
	network, err := openNetwork(ctx, store)
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	settings.Address = network.Address()
	member, err := cluster.New(store, network, settings)
	if err != nil {
		return nil, err
	}
	network.Serve(member)
	err = member.Start(ctx)
	if err == nil {
		err = member.Named(awaitWriters(ctx, member))
	}
	if err != nil {
		return nil, errors.Join(err, member.Close())
	}
	return &Process{member: member}, nil
}

func openNetwork(ctx context.Context, store *node.Store) (Network, error) {
	if network, ok := store.Network.(Network); ok {
		return network, nil
	}
	identity, err := store.Identity(ctx)
	if err != nil {
		return nil, store.Named(err)
	}
	return listen(store.Address, identity)
}

// awaitWriters returns once every cell has a writer that answers. Beside a peer that answers, one writer is enough.
// It waits for as long as the lease of a process that has died can last. LeaseWait, if it is set, is the wait for an embedded writer.
func awaitWriters(ctx context.Context, member *cluster.Member) error {
	waiting, cancel := context.WithTimeout(ctx, max(member.Patience(), member.LeaseWait))
	defer cancel()
	if err := member.AwaitReady(waiting); err != nil {
		return err
	}
	began, warned := time.Now(), false
	for {
		var err error
		if member.InTouch() {
			_, err = member.Snapshot(waiting, kv.Read{At: kv.Now, DeferReveal: true})
		} else {
			err = member.Healthy(waiting)
		}
		if err == nil {
			return nil
		}
		own, waited := ownFailure(member), time.Since(began)
		switch {
		case codec.IsUnreadable(own):
			return own
		case heldByEmbedded(own) && member.LeaseWait > 0 && waited >= member.LeaseWait:
			return explainAbsence(member)
		case waited >= quietWait && !warned:
			warned = true
			member.Logger.Warn("Join is waiting for the database's writers", "cause", explainAbsence(member))
		}
		if wait.Sleep(waiting, writersPoll) != nil {
			return errors.Join(ctx.Err(), explainAbsence(member))
		}
	}
}

// ownFailure returns why the member could not take some cell, or nil.
func ownFailure(member *cluster.Member) error {
	for _, local := range member.LocalCells() {
		if _, err := local.Get(); err != nil {
			return err
		}
	}
	return nil
}

func heldByEmbedded(failure error) bool {
	held, isHeld := errors.AsType[*lease.HeldError](failure)
	return isHeld && held.Address == ""
}

func explainAbsence(member *cluster.Member) error {
	failure := ownFailure(member)
	_, isHeld := errors.AsType[*lease.HeldError](failure)
	switch {
	case heldByEmbedded(failure):
		return fmt.Errorf("a process has the database to itself, by picket.Open or a command: %w", failure)
	case failure != nil && !isHeld:
		return failure
	}
	var others placement.Membership
	for _, other := range member.LastSeen() {
		if other.Name != member.Name {
			others = append(others, other)
		}
	}
	return fmt.Errorf("no writer of the database has answered; the other processes are %v: if they are on "+
		"other machines, give each an address that the rest can reach, with picket.WithAddress", others)
}
