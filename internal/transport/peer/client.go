package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/transport/stream"
)

// A node that owes a reply and sends nothing for a tick is pinged. After silentTicks
// it is taken to be paused or cut off, which TCP would need minutes to notice.
const tick, silentTicks = 500 * time.Millisecond, 6

// Silence is about how long a call waits on a node that has stopped answering.
const Silence = tick * silentTicks

var errSilent, errClosed = errors.New("it stopped answering"), errors.New("the connection is closed")

// A Client is the real Network.
type Client struct {
	// Dial makes a connection. It may be replaced before the first call.
	Dial func(ctx context.Context, address string) (net.Conn, error)

	open    stream.Opener
	tls     *tls.Config
	life    context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup

	mu    sync.Mutex
	links map[linkKey]*link
}

type linkKey struct {
	address string
	beats   bool
}

// NewClient connects in plain text if config is nil.
func NewClient(open stream.Opener, config *tls.Config) *Client {
	c := &Client{Dial: dialTCP, open: open, tls: config, links: map[linkKey]*link{}}
	c.life, c.end = context.WithCancelCause(context.Background())
	return c
}

func dialTCP(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// Call implements Network.
func (c *Client) Call(ctx context.Context, address string, class Class, request []byte) ([]byte, error) {
	if len(request) > MaxMessage {
		return nil, ErrTooLarge
	}
	l := c.link(linkKey{address, class == Beat})
	if class == Beat {
		class = Urgent
	}
	select {
	case <-l.connected:
	case <-l.life.Done():
	case <-ctx.Done():
	}
	if err := errors.Join(context.Cause(l.life), context.Cause(ctx)); err != nil {
		return nil, fmt.Errorf("%w to %s: %w", ErrNotSent, address, err)
	}
	reply, err := l.call(ctx, message{kind: callKind, class: class, body: request})
	if err != nil {
		return nil, fmt.Errorf("node at %s: %w", address, err)
	}
	return reply, nil
}

// HangUp implements Network.
func (c *Client) HangUp(address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.links[linkKey{address: address}]; l != nil {
		l.end(errSilent)
	}
}

func (c *Client) link(key linkKey) *link {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.links[key]; l != nil && l.life.Err() == nil {
		return l
	}
	l := &link{out: newOutbox(), connected: make(chan struct{}), calls: map[uint64]chan message{}}
	l.life, l.end = context.WithCancelCause(c.life)
	if c.life.Err() != nil {
		return l
	}
	c.links[key] = l
	c.running.Go(l.watch)
	c.running.Go(func() {
		l.end(explain(l.run(c, key.address)))
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.links[key] == l {
			delete(c.links, key)
		}
	})
	return l
}

// explain adds what the transport's own words leave out when the two ends disagree about TLS.
func explain(err error) error {
	text := err.Error()
	for symptom, hint := range map[string]string{
		"frame too large":      "the node may speak only TLS",
		"tls: internal error":  "the node may have no certificate, and speak plain text",
		"certificate required": "the node wants a certificate from the authority that it trusts",
	} {
		if strings.Contains(text, symptom) {
			return fmt.Errorf("%s (%s)", hint, text)
		}
	}
	return errors.New(text)
}

// Close implements Network.
func (c *Client) Close() error {
	c.mu.Lock()
	c.end(errClosed)
	c.mu.Unlock()
	c.running.Wait()
	return nil
}

// A link is one connection. Once it breaks, the next call makes another.
type link struct {
	life      context.Context
	end       context.CancelCauseFunc
	out       *outbox
	connected chan struct{} // closed when the server has accepted the stream
	heard     atomic.Bool   // since the last tick

	mu    sync.Mutex
	calls map[uint64]chan message
	last  uint64
}

// noticing tells a node that is slowly sending a large reply from one that is silent.
type noticing struct {
	net.Conn
	heard *atomic.Bool
}

func (c noticing) Read(p []byte) (int, error) {
	defer c.heard.Store(true)
	return c.Conn.Read(p)
}

func (l *link) run(c *Client, address string) (err error) {
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := c.Dial(ctx, address)
		return noticing{conn, &l.heard}, err
	}
	frames, err := c.open(l.life, stream.Target{Address: address, Dial: dial, TLS: c.tls})
	if err != nil {
		return err
	}
	defer func() { _ = frames.Close() }() // the link has failed already, and says why
	sending, stop := context.WithCancel(l.life)
	defer stop()
	// When sending fails, it is the receiving side that is told why.
	go l.out.drain(sending, frames.Send) //nolint:errcheck // see above
	if err = receive(frames, l.deliver); err == nil {
		close(l.connected)
	}
	for err == nil {
		err = receive(frames, l.deliver)
	}
	return err
}

func (l *link) deliver(m message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if caller := l.calls[m.id]; caller != nil {
		delete(l.calls, m.id)
		caller <- m
	}
}

func (l *link) owed() bool {
	select {
	case <-l.connected:
	default:
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.calls) > 0
}

func (l *link) watch() {
	for silent := 0; wait.Sleep(l.life, tick) == nil; {
		if l.heard.Swap(false) {
			silent = 0
		} else if silent > 0 || l.owed() {
			silent++
			if silent == silentTicks {
				l.end(errSilent)
			}
			l.out.push(message{kind: pingKind})
		}
	}
}

func (l *link) call(ctx context.Context, m message) ([]byte, error) {
	if deadline, ok := ctx.Deadline(); ok {
		m.timeout = max(time.Until(deadline), 1)
	}
	replies := make(chan message, 1)
	l.mu.Lock()
	l.last++
	m.id, l.calls[l.last] = l.last, replies
	l.mu.Unlock()
	if err := l.out.pushCall(ctx, l.life.Done(), m); err != nil {
		l.deliver(message{id: m.id})
		return nil, err
	}

	select {
	case reply := <-replies:
		return reply.result()
	case <-l.life.Done():
		return nil, context.Cause(l.life)
	case <-ctx.Done():
		l.deliver(message{id: m.id})
		l.out.push(message{kind: cancelKind, id: m.id})
		return nil, context.Cause(ctx)
	}
}
