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
	// Once every node has failed it, it pauses for a time that doubles.
	firstPause, lastPause = 10 * time.Millisecond, 500 * time.Millisecond
)

// call sends a request to the writer of key, or with a nil key to any node, and
// then to others until one serves it. If it never left, the error is a kv.ErrNotLogged.
func (c *Client) call(ctx context.Context, key []byte, lane peer.Lane, request *pb.Request) (*pb.Reply, error) {
	ctx, done, err := c.calls.Begin(ctx)
	if err != nil {
		return nil, kv.NotLogged(err)
	}
	defer done()
	request.Store = c.nodes.instance()

	var (
		sent   bool
		giveUp time.Time
	)
	for pause, tried := firstPause, map[string]bool{}; err == nil; {
		if c.nodes.stale() {
			c.refreshing.Go(func() { _ = c.refresh(context.Background()) }) // old routes only cost a hop
		}
		address := c.nodes.pick(key, tried)
		if address == "" {
			clear(tried)
			err, pause = wait.Sleep(ctx, pause), min(2*pause, lastPause)
			continue
		}
		reply, failure := c.try(ctx, address, lane, request)
		if reply != nil {
			return reply, wire.Err(reply)
		}
		sent, tried[address] = sent || !errors.Is(failure, peer.ErrNotSent) && !errors.Is(failure, peer.ErrTooLarge), true
		if giveUp.IsZero() {
			giveUp = time.Now().Add(patience)
		}
		if err = context.Cause(ctx); errors.Is(failure, peer.ErrTooLarge) {
			err = fmt.Errorf("the request is %w: %w", kv.ErrTooLarge, failure)
		} else if err == nil && time.Now().After(giveUp) {
			err = fmt.Errorf("no node has served the request in %s: %s", patience, failure.Error())
		}
	}
	if !sent {
		err = kv.NotLogged(err)
	}
	return nil, err
}

// try returns a reply only from a node that has served the request.
func (c *Client) try(ctx context.Context, address string, lane peer.Lane, request *pb.Request) (*pb.Reply, error) {
	if ctx.Err() != nil {
		return nil, peer.ErrNotSent
	}
	reply, err := wire.Call(ctx, c.network, address, lane, request)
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
func (c *Client) refresh(ctx context.Context) error {
	ctx, done, err := c.calls.Begin(ctx)
	if err != nil {
		return err
	}
	defer done()
	request := &pb.Request{Body: &pb.Request_Routes{Routes: new(pb.Empty)}}
	request.Store = c.nodes.instance()
	for tried := map[string]bool{}; ctx.Err() == nil; {
		address := c.nodes.pick(nil, tried)
		if address == "" {
			return err
		}
		reply, failure := c.try(ctx, address, peer.Urgent, request)
		if failure == nil {
			if failure = c.nodes.learn(address, reply); failure == nil {
				return nil
			}
		}
		tried[address], err = true, errors.Join(err, failure)
	}
	return context.Cause(ctx)
}
