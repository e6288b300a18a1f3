package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// noToken is no valid token. A node that needs a login refuses it, where with none it would go by the client's certificate.
const noToken = "none"

// A login is a client's name and password, and the token that it last got for them.
type login struct {
	user, password string
	// turn lets one call log in for all that have found the token refused.
	turn  *semaphore.Weighted
	token atomic.Pointer[string]
}

// newLogin returns nil for a client that has no name.
func newLogin(user, password string) *login {
	if user == "" {
		return nil
	}
	l := &login{user: user, password: password, turn: semaphore.NewWeighted(1)}
	l.token.Store(new(noToken))
	return l
}

// send is wire.Call that logs in when the node asks for that. A request whose token is refused has had no effect.
func (c *Client) send(ctx context.Context, address string, class peer.Class, request *pb.Request) (*pb.Reply, error) {
	if c.login == nil {
		return wire.Call(ctx, c.network, address, class, request)
	}
	request.Token = *c.login.token.Load()
	reply, err := wire.Call(ctx, c.network, address, class, request)
	if err != nil || !errors.Is(wire.Err(reply), kv.ErrBadToken) {
		return reply, err
	}
	refusal, err := c.logIn(ctx, address, request.GetToken())
	if err != nil {
		// The cause is quoted and not wrapped: it does not say whether the request itself has arrived.
		return nil, fmt.Errorf("log in: %s", err.Error())
	}
	if refusal != nil {
		return refusal, nil
	}
	request.Token = *c.login.token.Load()
	return wire.Call(ctx, c.network, address, class, request)
}

// logIn replaces a token that has been refused, unless another call has.
func (c *Client) logIn(ctx context.Context, address, refused string) (refusal *pb.Reply, _ error) {
	l := c.login
	if err := l.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.turn.Release(1)
	if *l.token.Load() != refused {
		return nil, nil
	}
	request := &pb.Request{Store: c.nodes.instance(), Body: &pb.Request_Login{Login: &pb.Login{User: []byte(l.user), Password: []byte(l.password)}}}
	reply, err := wire.Call(ctx, c.network, address, peer.Work, request)
	if err != nil || reply.GetError() != nil {
		return reply, err
	}
	l.token.Store(new(cmp.Or(reply.GetToken(), noToken)))
	return nil, nil
}
