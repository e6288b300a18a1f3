// Package client is a database that a cluster serves.
package client

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/stream"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// closeGrace is how long Close waits for commits.
const closeGrace = 5 * time.Second

// A Client sends each request to the writer that it concerns, or failing that to any node.
type Client struct {
	network   peer.Network
	nodes     *directory
	domain    *kernel.Domain
	logger    *slog.Logger
	login     *login // nil if it has none
	findNodes func(context.Context) ([]string, error)
	// name and attempts make its ids. With an id of its own it can send a commit again, and ask what became of it.
	name     string
	attempts atomic.Uint32
	seen     atomic.Int64 // the highest revision

	calls, commits wait.Activity
	refreshing     wait.Group
}

// Config says how to reach the nodes.
type Config struct {
	// Network is the machine's own if it is nil. TLS counts only then.
	Network peer.Network
	TLS     *tls.Config
	Logger  *slog.Logger
	// User is empty for a client that does not log in.
	User, Password string
	// FindNodes, if it is set, is asked for addresses once all the known ones have failed.
	FindNodes func(context.Context) ([]string, error)
}

// ParseEndpoints reads HOST:PORT,HOST:PORT.
func ParseEndpoints(list string) (endpoints []string, err error) {
	for endpoint := range strings.SplitSeq(list, ",") {
		endpoint = strings.TrimSpace(endpoint)
		if _, port, err := net.SplitHostPort(endpoint); err != nil || port == "" || strings.Contains(endpoint, "/") {
			return nil, fmt.Errorf("%w: the endpoint %q is not HOST:PORT", kv.ErrConfig, endpoint)
		}
		endpoints = append(endpoints, endpoint)
	}
	return endpoints, nil
}

// Dial returns once any endpoint has answered.
func Dial(ctx context.Context, list string, config Config) (*Client, error) {
	endpoints, err := ParseEndpoints(list)
	if err != nil {
		return nil, err
	}
	c := &Client{
		network: config.Network, nodes: newDirectory(endpoints), logger: config.Logger, findNodes: config.FindNodes,
		name: wire.ClientPrefix + rand.Text()[:16], login: newLogin(config.User, config.Password),
	}
	if c.network == nil {
		c.network = peer.NewClient(stream.Open, config.TLS)
	}
	c.domain = kernel.NewDomain(outcomes{c}, nil, config.Logger)
	if err := c.refresh(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Close lets the commits in progress finish.
func (c *Client) Close() error {
	if !c.commits.End(closeGrace) {
		return nil
	}
	c.calls.End(0)
	c.refreshing.Close()
	c.domain.Close(context.Background())
	return c.network.Close()
}

func (c *Client) see(t hlc.Timestamp, err error) (hlc.Timestamp, error) {
	for seen := c.seen.Load(); int64(t) > seen && !c.seen.CompareAndSwap(seen, int64(t)); {
		seen = c.seen.Load()
	}
	return t, err
}

// Snapshot asks a node for a timestamp.
func (c *Client) Snapshot(ctx context.Context, read kv.Read) (kv.Snapshot, error) {
	request := &pb.Snapshot{At: int64(read.At), Private: read.DeferReveal, Causal: read.Causal, Seen: c.seen.Load()}
	at, err := c.see(wire.ToRevision(c.call(ctx, nil, peer.Work, &pb.Request{Body: &pb.Request_Snapshot{Snapshot: request}})))
	if err != nil {
		return nil, err
	}
	if read.Speculative {
		return &kv.SpeculativeSnapshot{Speculator: snapshot{c, at}}, nil
	}
	return snapshot{c, at}, nil
}

// Reveal returns once a snapshot that was taken with DeferReveal may be shown.
func (c *Client) Reveal(ctx context.Context, at hlc.Timestamp) error {
	_, err := c.call(ctx, nil, peer.Work, &pb.Request{Body: &pb.Request_Reveal{Reveal: int64(at)}})
	return err
}

type snapshot struct {
	c  *Client
	at hlc.Timestamp
}

func (s snapshot) Revision() hlc.Timestamp { return s.at }
func (snapshot) Close() error              { return nil }

func (s snapshot) Get(ctx context.Context, key []byte) (kv.Item, error) {
	return wire.ToItem(s.c.call(ctx, key, peer.Work, &pb.Request{Body: &pb.Request_Get{Get: &pb.Get{Key: key, At: int64(s.at)}}}))
}

func (s snapshot) GetSpeculative(ctx context.Context, key []byte) (kv.Item, kv.Source, error) {
	get := &pb.Get{Key: key, At: int64(s.at), Speculative: true}
	return wire.ToSpeculative(s.c.call(ctx, key, peer.Work, &pb.Request{Body: &pb.Request_Get{Get: get}}))
}

func (s snapshot) CheckSource(ctx context.Context, source kv.Source, wait bool) (durable bool, err error) {
	check := &pb.CheckSource{Source: wire.FromSource(source), Wait: wait}
	reply, err := s.c.call(ctx, source.Key, peer.Work, &pb.Request{Body: &pb.Request_CheckSource{CheckSource: check}})
	return reply.GetDurable(), err
}

func (s snapshot) Scan(ctx context.Context, q kv.Query) (kv.Page, error) {
	cells := s.c.nodes.cells().Within(q.Span)
	first := cells[0]
	if q.Reverse {
		first = cells[len(cells)-1]
	}
	key := append([]byte{}, first.Span.Start...)
	return wire.ToPage(s.c.call(ctx, key, peer.Work, &pb.Request{Body: &pb.Request_Scan{Scan: wire.FromQuery(q, s.at)}}))
}

func (s snapshot) History(ctx context.Context, keys span.Span, after hlc.Timestamp) (kv.History, error) {
	request := &pb.Request{Body: &pb.Request_History{History: &pb.History{Span: wire.FromSpan(keys), After: int64(after), Through: int64(s.at)}}}
	return wire.ToHistory(s.c.call(ctx, append([]byte{}, keys.Start...), peer.Work, request))
}

// Lineage is the database's.
func (c *Client) Lineage() kv.Lineage { return c.nodes.lineage }

// Watch returns the next page of history.
func (c *Client) Watch(ctx context.Context, keys span.Span, after hlc.Timestamp) (kv.History, error) {
	request := &pb.Request{Body: &pb.Request_Watch{Watch: &pb.History{Span: wire.FromSpan(keys), After: int64(after)}}}
	h, err := wire.ToHistory(c.call(ctx, append([]byte{}, keys.Start...), peer.Idle, request))
	h.Through, err = c.see(h.Through, err)
	return h, err
}

// Commit commits r, which writes something. An error is either a kernel.ErrRolledBack or a kernel.ErrUnknown.
func (c *Client) Commit(ctx context.Context, r kv.Request) (hlc.Timestamp, error) {
	ctx, done, err := c.commits.Begin(ctx)
	if err != nil {
		return 0, kernel.RolledBack(err)
	}
	defer done()
	home := append([]byte{}, c.nodes.cells().Home(r)...)
	return c.see(kv.RetryCommit(ctx, func() (hlc.Timestamp, error) {
		domain, now := c.nodes.database()
		r.ID = kernel.ID{Domain: domain, Coordinator: c.name, Epoch: c.attempts.Add(1), Minted: int64(now), Home: string(home)}
		revision, err := c.domain.Commit(ctx, kernel.Transaction{ID: r.ID, Decide: func(ctx context.Context, _ kernel.Proposal) (int64, error) {
			reply, err := c.call(ctx, home, peer.Work, &pb.Request{Body: &pb.Request_Commit{Commit: wire.FromWork(r)}})
			if errors.Is(err, kv.ErrNotLogged) {
				err = kernel.RolledBack(err)
			}
			return reply.GetRevision(), err
		}})
		return hlc.Timestamp(revision), err
	}))
}

// Claim keeps younger transactions away from what r reads and writes.
func (c *Client) Claim(ctx context.Context, r kv.Request, limit time.Duration) error {
	claim := &pb.Claim{Work: wire.FromWork(r), Nanoseconds: int64(limit)}
	var home []byte
	if r.HasWrites() {
		home = append([]byte{}, c.nodes.cells().Home(r)...)
	}
	_, err := c.call(ctx, home, wire.ClaimClass(r, limit), &pb.Request{Body: &pb.Request_Claim{Claim: claim}})
	return err
}

// Split makes a cell start at a user's stored key, unless one does.
func (c *Client) Split(ctx context.Context, border []byte) error {
	_, err := c.call(ctx, border, peer.Work, &pb.Request{Body: &pb.Request_Split{Split: border}})
	return err
}

// Outcome returns a transaction's decision. Where there is none yet, it logs an abort.
func (c *Client) Outcome(ctx context.Context, id kernel.ID) (kernel.Decision, error) {
	request := &pb.Request{Body: &pb.Request_Outcome{Outcome: wire.FromID(id)}}
	decision, err := wire.ToDecision(c.call(ctx, []byte(id.Home), peer.Urgent, request))
	_, err = c.see(hlc.Timestamp(decision.Revision), err)
	return decision, err
}

// outcomes is the cluster as the kernel's decision log. The nodes see to the participants.
type outcomes struct{ *Client }

func (o outcomes) Resolve(ctx context.Context, id kernel.ID) (kernel.Decision, error) {
	return o.Outcome(ctx, id)
}
func (outcomes) Delivered(context.Context, kernel.ID, []string) error { return nil }
