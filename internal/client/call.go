package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

const (
	// patience is how long a request goes on looking for a node that will serve it.
	patience = 15 * time.Second
	// Once every node has failed it, it backs off before it tries them all again.
	firstPause, longestPause = 10 * time.Millisecond, 500 * time.Millisecond
)

// call sends a request to the writer of key, or with a nil key to any node, and
// then to others until one serves it. If it never left, the error is a kv.ErrNotLogged.
func (c *Client) call(ctx context.Context, key []byte, class peer.Class, request *pb.Request) (*pb.Reply, error) {
	ctx, done, err := c.calls.Begin(ctx)
	if err != nil {
		return nil, kv.NotLogged(err)
	}
	defer done()
	request.Store = c.nodes.instance()

	var (
		sent    bool
		giveUp  time.Time
		last    error // of the last node that failed by itself
		tried   = map[string]bool{}
		backoff = wait.Backoff{First: firstPause, Longest: longestPause}
	)
	for err == nil {
		if c.nodes.stale() {
			c.refreshing.Go(func() { _ = c.refresh(context.Background()) }) // old routes only cost a hop
		}
		address := c.nodes.pick(key, tried)
		if address == "" {
			clear(tried)
			c.search(ctx)
			err = backoff.Sleep(ctx)
			continue
		}
		reply, failure := c.try(ctx, address, class, request)
		if reply != nil {
			return reply, wire.Err(reply)
		}
		tried[address] = true
		if ctx.Err() == nil {
			last = failure
		}
		sent = sent || wire.MayHaveArrived(failure)
		if giveUp.IsZero() {
			giveUp = time.Now().Add(patience)
		}
		err = reasonToStop(ctx, failure, giveUp)
	}
	if last != nil && ctx.Err() != nil {
		err = fmt.Errorf("%w, and no node has served the request: %s", err, last.Error())
	}
	if !sent {
		err = kv.NotLogged(err)
	}
	return nil, err
}

// search looks for nodes that none of the known ones has told of. In a deploy, all can be replaced between two refreshes.
func (c *Client) search(ctx context.Context) {
	if c.findNodes == nil || !c.nodes.searchDue() {
		return
	}
	addresses, err := c.findNodes(ctx)
	if err != nil {
		c.logger.Warn("cannot look for other nodes", "error", err)
	}
	c.nodes.add(addresses)
}

// reasonToStop returns nil if a request that one node has failed should go to the next.
func reasonToStop(ctx context.Context, failure error, giveUp time.Time) error {
	switch {
	case errors.Is(failure, peer.ErrTooLarge):
		return fmt.Errorf("the request is %w: %w", kv.ErrTooLarge, failure)
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case time.Now().After(giveUp):
		// The last failure is quoted and not wrapped: it is one node's, and no verdict on the request.
		return fmt.Errorf("no node has served the request in %s: %s", patience, failure.Error())
	}
	return nil
}

// try returns a reply only from a node that has served the request.
func (c *Client) try(ctx context.Context, address string, class peer.Class, request *pb.Request) (*pb.Reply, error) {
	if ctx.Err() != nil {
		return nil, peer.ErrNotSent
	}
	if class != peer.Idle && request.GetRoutes() == nil {
		defer c.watchCall(address)()
	}
	reply, err := c.send(ctx, address, class, request)
	if refusal := wire.Err(reply); err == nil && errors.Is(refusal, wire.ErrUnready) {
		err = refusal
	}
	if err == nil {
		c.nodes.answered(reply)
		return reply, nil
	}
	if ctx.Err() == nil {
		c.nodes.failed(address)
	}
	return nil, err
}

// refresh asks the nodes in turn for the routes, until one answers.
func (c *Client) refresh(ctx context.Context) error { return c.refreshWithout(ctx, "") }

// refreshWithout does not ask the node at one address.
func (c *Client) refreshWithout(ctx context.Context, avoided string) error {
	ctx, done, err := c.calls.Begin(ctx)
	if err != nil {
		return err
	}
	defer done()
	request := &pb.Request{Body: &pb.Request_Routes{Routes: new(pb.Empty)}}
	request.Store = c.nodes.instance()
	for tried := map[string]bool{avoided: true}; ctx.Err() == nil; {
		address := c.nodes.pick(nil, tried)
		if address == "" {
			return err
		}
		reply, failure := c.try(ctx, address, peer.Urgent, request)
		if refusal := wire.Err(reply); errors.Is(refusal, kv.ErrDenied) {
			return refusal // every node would say the same
		}
		if failure == nil {
			failure = c.nodes.learn(address, reply)
		}
		if failure == nil {
			return nil
		}
		tried[address] = true
		err = errors.Join(err, failure)
	}
	return context.Cause(ctx)
}
