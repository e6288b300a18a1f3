package peer

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
)

const (
	// greetingTimeout is how long a new connection has to show what it is.
	greetingTimeout = 10 * time.Second
	acceptPause     = 50 * time.Millisecond
	tlsHandshake    = 0x16 // the first byte of one
	tlsOnlyResponse = "HTTP/1.0 400 Bad Request\r\nContent-Length: 27\r\n\r\nThis node speaks only TLS.\n"
)

// A Mux sorts the connections to one port by who makes them and what they speak.
type Mux struct {
	// Peers have shown a node's certificate. The others have met the clients' TLS settings, if there are any.
	Peers, GRPC, HTTP *Queue

	listener net.Listener
	tls      *tls.Config
	plain    bool
	logger   *slog.Logger
	life     context.Context
	end      context.CancelFunc
	running  sync.WaitGroup
}

var errPlainOnly = errors.New("this node has no certificate for clients")

// NewMux takes over a listener. With nil for clients, they connect in plain text.
func NewMux(listener net.Listener, peers, clients *tls.Config, logger *slog.Logger) *Mux {
	m := &Mux{listener: listener, plain: clients == nil, logger: logger}
	m.life, m.end = context.WithCancel(context.Background())
	m.Peers, m.GRPC, m.HTTP = NewQueue(listener.Addr()), NewQueue(listener.Addr()), NewQueue(listener.Addr())
	m.tls = &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if strings.HasSuffix(hello.ServerName, nameSuffix) {
			return peers, nil
		} else if clients == nil {
			return nil, errPlainOnly
		}
		return configForClient(clients, hello)
	}}
	m.running.Go(m.accept)
	return m
}

// configForClient asks the clients' own GetConfigForClient, which crypto/tls does not do for settings that came from another.
func configForClient(clients *tls.Config, hello *tls.ClientHelloInfo) (*tls.Config, error) {
	if clients.GetConfigForClient != nil {
		chosen, err := clients.GetConfigForClient(hello)
		if err != nil {
			return nil, err
		}
		clients = cmp.Or(chosen, clients)
	}
	config := clients.Clone()
	// gRPC offers only h2, so whoever also offers HTTP/1.1 is not gRPC.
	config.NextProtos = []string{"http/1.1", "h2"}
	return config, nil
}

func (m *Mux) accept() {
	for m.life.Err() == nil {
		conn, err := m.listener.Accept()
		if err == nil {
			m.running.Go(func() { m.admit(conn) })
		} else if wait.Sleep(m.life, acceptPause) == nil {
			m.logger.Warn("a connection was not accepted", "error", err)
		}
	}
}

func (m *Mux) admit(raw net.Conn) {
	ctx, cancel := context.WithTimeout(m.life, greetingTimeout)
	defer cancel()
	hangUp := func() { _ = raw.Close() } // nothing has been promised on it
	keep := context.AfterFunc(ctx, hangUp)
	queue, conn, err := m.sort(raw)
	if keep() && err == nil {
		if queue.Offer(ctx, conn) {
			return
		}
	} else if err != nil && !errors.Is(err, io.EOF) {
		m.logger.Info("a connection was refused", "from", raw.RemoteAddr(), "error", err)
	}
	hangUp()
}

// peeked is a connection whose first bytes have been looked at.
type peeked struct {
	net.Conn
	reader *bufio.Reader
}

func (p peeked) Read(b []byte) (int, error) { return p.reader.Read(b) }

func peek(conn net.Conn) (net.Conn, []byte, error) {
	p := peeked{conn, bufio.NewReaderSize(conn, 16)}
	start, err := p.reader.Peek(4)
	return p, start, err
}

func (m *Mux) sort(raw net.Conn) (*Queue, net.Conn, error) {
	conn, start, err := peek(raw)
	origin := NewOrigin(raw)
	switch {
	case err != nil:
		return nil, nil, err
	case start[0] == tlsHandshake:
		secure := tls.Server(conn, m.tls)
		if err := secure.Handshake(); err != nil {
			return nil, nil, err
		}
		if strings.HasSuffix(secure.ConnectionState().ServerName, nameSuffix) {
			return m.Peers, secure, nil
		}
		origin = NewOrigin(secure)
		conn, start, err = peek(secure)
	case !m.plain:
		// Closing with the request unread would reset the connection before the answer is read.
		if _, err = io.WriteString(conn, tlsOnlyResponse); err == nil {
			_, err = io.CopyN(io.Discard, conn, 1<<20)
		}
		return nil, nil, fmt.Errorf("this node speaks only TLS (%v)", err) //nolint:errorlint // an EOF here is not a client that said nothing
	}
	if string(start) == "PRI " { // how HTTP/2 begins
		return m.GRPC, clientConn{conn, origin}, err
	}
	return m.HTTP, clientConn{conn, origin}, err
}

// Close stops listening. The connections that have been sorted are their servers' to close.
func (m *Mux) Close() error {
	m.end()
	err := m.listener.Close()
	m.running.Wait()
	return err
}

// A Queue is a net.Listener for one kind of connection.
type Queue struct {
	address net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

// NewQueue returns an open one.
func NewQueue(address net.Addr) *Queue {
	return &Queue{address: address, conns: make(chan net.Conn), closed: make(chan struct{})}
}

// Offer waits for a connection to be accepted, and reports whether it was.
func (q *Queue) Offer(ctx context.Context, conn net.Conn) bool {
	select {
	case q.conns <- conn:
		return true
	case <-q.closed:
	case <-ctx.Done():
	}
	return false
}

// Accept implements net.Listener.
func (q *Queue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (q *Queue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

// Addr implements net.Listener.
func (q *Queue) Addr() net.Addr { return q.address }
