// Package bolt is the door for Neo4j's drivers. It speaks Bolt 5.0 to 5.4, and runs their statements with package cypher.
//
// A connection has two goroutines. Its inbox reads ahead, so that a RESET or a lost
// client ends the statement that runs. Its session answers the requests in turn.
package bolt

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cluster"
)

const (
	maxConnections = 4096
	acceptPause    = 50 * time.Millisecond
	// loginTime is how long a connection has for its handshake, and again for its login.
	loginTime = 10 * time.Second
	// idleTime is how long a client may leave a transaction open with no request, or leave its replies unread.
	idleTime = 5 * time.Minute
	// stopGrace is how long a door that closes lets open transactions go on.
	stopGrace = time.Second
)

// A Door serves Bolt on one listener.
type Door struct {
	member   *cluster.Member
	listener net.Listener
	tls      *tls.Config
	memory   *semaphore.Weighted

	// open ends when Close is called, and life when the grace is over.
	open, life     context.Context
	shut, cutShort context.CancelCauseFunc
	running        sync.WaitGroup
	closed         atomic.Bool

	connections, accepted atomic.Int64
}

// Serve takes over a listener, and returns at once. With no TLS settings, clients connect in plain text.
func Serve(member *cluster.Member, listener net.Listener, security *tls.Config) *Door {
	d := &Door{member: member, listener: listener, tls: security, memory: semaphore.NewWeighted(doorMemory)}
	d.life, d.cutShort = context.WithCancelCause(context.Background())
	d.open, d.shut = context.WithCancelCause(d.life)
	d.running.Go(d.accept)
	return d
}

// Connections returns how many are open.
func (d *Door) Connections() int { return int(d.connections.Load()) }

// Close comes before the member's. It answers each request that has begun, since
// some drivers take a connection that is lost during a COMMIT for a reason to retry.
func (d *Door) Close() error {
	again := d.closed.Swap(true)
	if again {
		return nil
	}
	d.shut(errStopping)
	err := d.listener.Close()
	impatience := time.AfterFunc(stopGrace, func() { d.cutShort(errStopping) })
	d.running.Wait()
	impatience.Stop()
	d.cutShort(errStopping)
	return err
}

func (d *Door) accept() {
	for d.open.Err() == nil {
		conn, err := d.listener.Accept()
		switch {
		case err != nil:
			if wait.Sleep(d.open, acceptPause) == nil {
				d.member.Logger.Warn("a Bolt connection was not accepted", "error", err)
			}
		case d.Connections() == maxConnections:
			d.report(conn, errors.Join(fmt.Errorf("the node has %d Bolt connections, which is the limit", maxConnections), conn.Close()))
		default:
			d.connections.Add(1)
			d.running.Go(func() {
				defer d.connections.Add(-1)
				d.report(conn, d.serve(conn))
			})
		}
	}
}

// serve returns why the connection has ended.
func (d *Door) serve(raw net.Conn) error {
	hangUp := func() { _ = raw.Close() } // what was promised has been flushed, and another may have closed it
	defer hangUp()
	greeting, cancel := context.WithTimeoutCause(d.open, loginTime, errNoHandshake)
	defer cancel()
	keep := context.AfterFunc(greeting, hangUp)
	conn, minor, err := shakeHands(raw, d.tls)
	inTime := keep()
	switch {
	case !inTime:
		return context.Cause(greeting)
	case err != nil:
		return err
	}
	return newSession(d, conn, minor).run(hangUp)
}

// report logs the end of a connection, unless that is routine.
func (d *Door) report(conn net.Conn, why error) {
	if !errors.Is(why, io.EOF) && !errors.Is(why, errGoodbye) && !errors.Is(why, errStopping) {
		d.member.Logger.Info("a Bolt connection was closed", "from", conn.RemoteAddr(), "error", why)
	}
}
