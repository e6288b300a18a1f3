package bolt

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// smallMessage is the limit before a login. A larger message is read only once all before it have been answered.
	smallMessage = 16 << 10
	maxMessage   = 16 << 20
	// messageTime is how long a large message may take to arrive, since it holds the door's memory meanwhile.
	messageTime = time.Minute
	// readAhead is how many messages may await their answers.
	readAhead = 64
)

var (
	errGoodbye     = errors.New("the client has said goodbye")
	errEarlyLarge  = fmt.Errorf("the client sent more than %d KiB in one message before it had logged in", smallMessage>>10)
	errLongMessage = refusal(codeArgument, "the statement and its parameters are longer than %d MiB: send them in smaller batches", maxMessage>>20)
)

// A message has been read, and not decoded.
type message struct {
	// ctx ends when a later RESET arrives, or the connection ends.
	ctx  context.Context
	data []byte
	// refused says why it has no data.
	refused error
	memory  *share
}

// is reports whether the message is the one with this tag and no fields.
func (m message) is(t tag) bool { return len(m.data) == 2 && m.data[0] == 0xB0 && tag(m.data[1]) == t }

// An inbox reads a connection's messages ahead of its session.
type inbox struct {
	conn   net.Conn
	memory *semaphore.Weighted
	queue  chan message
	// unanswered counts the messages in the queue, and the one that the session has taken.
	unanswered *semaphore.Weighted
	loggedIn   atomic.Bool
}

func newInbox(conn net.Conn, memory *semaphore.Weighted) *inbox {
	return &inbox{conn: conn, memory: memory, queue: make(chan message, readAhead), unanswered: semaphore.NewWeighted(readAhead)}
}

// fill returns why the connection is over.
func (in *inbox) fill(ctx context.Context) error {
	for {
		if err := in.fillUntilReset(ctx); err != nil {
			return err
		}
	}
}

// fillUntilReset gives the messages one context, which the next RESET ends. So that jumps the queue, and then takes its place in it.
func (in *inbox) fillUntilReset(ctx context.Context) (err error) {
	untilReset, interrupt := context.WithCancelCause(ctx)
	defer func() { interrupt(err) }()
	for {
		m, err := in.read(ctx)
		m.ctx = untilReset
		if m.is(tagGoodbye) {
			err = errGoodbye
		}
		if m.is(tagReset) {
			interrupt(errInterrupted)
		}
		if err == nil {
			err = in.unanswered.Acquire(ctx, 1)
		}
		if err != nil {
			m.memory.release()
			return err
		}
		in.queue <- m
		if m.is(tagReset) {
			return nil
		}
	}
}

func (in *inbox) read(ctx context.Context) (m message, err error) {
	m.memory = &share{pool: in.memory}
	large := false
	m.data, err = readMessage(in.conn, func(size int) (bool, error) {
		if size > smallMessage && !large {
			large = true
			if err := in.beginLarge(ctx); err != nil {
				return false, err
			}
		}
		m.refused = errLongMessage
		if size <= maxMessage {
			m.refused = m.memory.reserve(size - m.memory.used)
		}
		if m.refused != nil {
			m.memory.release()
		}
		return m.refused == nil, nil
	})
	if err == nil && large {
		err = in.conn.SetReadDeadline(time.Time{})
	}
	return m, err
}

// beginLarge waits for the earlier messages, since a driver may send its login and a large statement together.
func (in *inbox) beginLarge(ctx context.Context) error {
	if err := in.unanswered.Acquire(ctx, readAhead); err != nil {
		return err
	}
	in.unanswered.Release(readAhead)
	if !in.loggedIn.Load() {
		return errEarlyLarge
	}
	return in.conn.SetReadDeadline(time.Now().Add(messageTime))
}

// done is called for each message that is taken from the queue.
func (in *inbox) done(m message) {
	m.memory.release()
	in.unanswered.Release(1)
}

// drop frees the messages that are left, once fill has returned.
func (in *inbox) drop() {
	for len(in.queue) > 0 {
		in.done(<-in.queue)
	}
}
