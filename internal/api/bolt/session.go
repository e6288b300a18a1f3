package bolt

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/cypher/value"
	"github.com/picketdb/picket/internal/transport/peer"
)

var errNoLogin = fmt.Errorf("the client did not log in within %s", loginTime)

// A session answers one connection's requests, in turn.
type session struct {
	door   *Door
	origin *peer.Origin
	minor  byte
	// ctx ends with the connection.
	ctx context.Context
	end context.CancelCauseFunc
	in  *inbox
	out *outbox

	greeted bool
	// client is nil until it has logged in, which it must by loginBy.
	client  *client
	loginBy time.Time
	// tx is nil unless a transaction or a result is open.
	tx     *transaction
	failed bool
}

func newSession(d *Door, conn bufferedConn, minor byte) *session {
	s := &session{door: d, origin: peer.NewOrigin(conn.Conn), minor: minor, in: newInbox(conn, d.memory), loginBy: time.Now().Add(loginTime)}
	s.ctx, s.end = context.WithCancelCause(d.life)
	s.out = newOutbox(s.ctx, conn)
	return s
}

// run returns why the connection is over, once all that it held is free.
func (s *session) run(hangUp func()) error {
	var reading sync.WaitGroup
	reading.Go(func() { s.end(s.in.fill(s.ctx)) })
	why := s.answerAll()
	s.end(why)
	s.endTransaction()
	hangUp()
	reading.Wait()
	s.in.drop()
	return why
}

func (s *session) answerAll() error {
	for {
		m, err := s.next()
		if err == nil {
			err = s.answer(m)
			s.in.done(m)
		}
		if err != nil {
			return errors.Join(err, s.out.flush())
		}
	}
}

// next returns a message, or why the connection is over. Replies to requests that came together leave together.
func (s *session) next() (message, error) {
	if err := context.Cause(s.ctx); err != nil {
		return message{}, err
	}
	if len(s.in.queue) > 0 {
		return <-s.in.queue, nil
	}
	if err := s.out.flush(); err != nil {
		return message{}, err
	}
	if s.tx != nil && s.tx.ctx.Err() == nil {
		return s.nextInTransaction()
	}
	var tooLate <-chan time.Time
	if s.client == nil {
		tooLate = time.After(time.Until(s.loginBy))
	}
	if s.tx != nil {
		s.tx.free(s.door.member.Logger)
	}
	select {
	case m := <-s.in.queue:
		return m, nil
	case <-tooLate:
		return message{}, errNoLogin
	case <-s.door.open.Done():
		return message{}, errStopping
	case <-s.ctx.Done():
		return message{}, context.Cause(s.ctx)
	}
}

// nextInTransaction ends one that is idle. Its next request hears of that.
func (s *session) nextInTransaction() (message, error) {
	select {
	case m := <-s.in.queue:
		return m, nil
	case <-time.After(idleTime):
		s.tx.cancel(errIdle)
	case <-s.tx.ctx.Done():
	}
	return s.next()
}

func (s *session) state() state {
	switch {
	case !s.greeted:
		return awaitingHello
	case s.client == nil:
		return awaitingLogon
	case s.failed:
		return failed
	case s.tx == nil:
		return ready
	case s.tx.explicit:
		return inTransaction
	default:
		return streaming
	}
}

// answer returns an error only if the connection cannot go on.
func (s *session) answer(m message) error {
	interrupted := s.client != nil && m.ctx.Err() != nil
	if (s.failed || interrupted) && !m.is(tagReset) {
		return s.out.send(tagIgnored)
	}
	summary, err := s.handle(m)
	if err == nil {
		err = s.out.send(tagSuccess, summary)
	}
	if err == nil {
		return nil
	}

	f := s.explain(m.ctx, err)
	s.endTransaction()
	s.failed = true
	err = s.out.send(tagFailure, value.Map{"code": value.String(f.code), "message": value.String(f.message)})
	if f.fatal || s.client == nil {
		return errors.Join(f, err)
	}
	return err
}

// handle returns the summary of a request that has succeeded.
func (s *session) handle(m message) (summary value.Map, err error) {
	defer s.recoverInto(&err)
	r, err := decode(m, s.minor, s.state())
	if err != nil {
		return nil, err
	}
	switch r.tag {
	case tagHello:
		return s.hello(r)
	case tagLogon:
		return nil, s.logOn(r.mapAt(0))
	case tagLogoff:
		s.logOff()
		return nil, nil
	case tagRoute:
		return s.route(r)
	case tagBegin:
		return nil, s.begin(r.ctx, r.mapAt(0), true)
	case tagRun:
		return s.runStatement(r)
	case tagPull, tagDiscard:
		return s.stream(r)
	case tagCommit:
		return s.commit()
	case tagRollback, tagReset:
		s.endTransaction()
		s.failed = false
		return nil, nil
	default:
		return nil, nil // TELEMETRY, of which nothing is kept
	}
}

// recoverInto keeps a bug that one statement runs into from ending the node, and every other client's work with it.
func (s *session) recoverInto(err *error) {
	cause := recover()
	if cause == nil {
		return
	}
	s.door.member.Logger.Error("a Bolt request has run into a bug", "panic", cause, "stack", string(debug.Stack()))
	*err = &failure{code: codeUnknown, message: "the request has run into a bug, which the node's log describes", fatal: true}
}

func (s *session) endTransaction() {
	if s.tx != nil {
		s.tx.free(s.door.member.Logger)
		s.tx = nil
	}
}
