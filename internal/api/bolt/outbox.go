package bolt

import (
	"bufio"
	"context"
	"net"
	"time"

	"github.com/picketdb/picket/internal/api/bolt/packstream"
	"github.com/picketdb/picket/internal/cypher/value"
)

const (
	writeBuffer = 16 << 10
	// lastWords is how long a write may take once its connection is ending.
	lastWords = time.Second
)

// An outbox writes a connection's replies. After a write has failed, so does each later one.
type outbox struct {
	writer  *bufio.Writer
	encoded []byte
}

// newOutbox lets a write wait for a slow client until ctx ends.
func newOutbox(ctx context.Context, conn net.Conn) *outbox {
	// This fails only on a connection that is closed, where no write waits.
	context.AfterFunc(ctx, func() { _ = conn.SetWriteDeadline(time.Now().Add(lastWords)) })
	return &outbox{writer: bufio.NewWriterSize(timedWriter{ctx, conn}, writeBuffer)}
}

// send writes nothing of a message that is too long.
func (o *outbox) send(t tag, fields ...value.Value) error {
	encoded, err := packstream.Append(o.encoded[:0], byte(t), fields...)
	if err != nil {
		return err
	}
	if cap(encoded) <= writeBuffer {
		o.encoded = encoded
	}
	return writeMessage(o.writer, encoded)
}

func (o *outbox) flush() error { return o.writer.Flush() }

type timedWriter struct {
	ctx  context.Context
	conn net.Conn
}

func (w timedWriter) Write(data []byte) (int, error) {
	// The look at ctx comes second, or the long deadline could replace the one that its end has just set.
	err := w.conn.SetWriteDeadline(time.Now().Add(idleTime))
	if err == nil && w.ctx.Err() != nil {
		err = w.conn.SetWriteDeadline(time.Now().Add(lastWords))
	}
	if err != nil {
		return 0, err
	}
	return w.conn.Write(data)
}
