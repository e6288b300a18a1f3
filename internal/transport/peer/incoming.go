package peer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/transport/stream"
)

const (
	// pieceBytes is how much of a frame a server reads ahead, before any of it has been admitted.
	pieceBytes = 64 << 10
	// maxHeader has room for all of a message but its body.
	maxHeader = 1 + 4*binary.MaxVarintLen64
)

var errMalformedFrame = errors.New("the frame is malformed")

// incoming reads a server's frames in pieces, so that a call is admitted or refused before its body
// takes memory. A server has thousands of streams, and could not hold a whole frame for each.
type incoming struct {
	source stream.Source
	// ahead has been read of the frame, and unread is how many bytes of it come after that.
	ahead  []byte
	unread int
}

// next returns a message without its body. The caller then calls body or skip with the size.
func (in *incoming) next() (m message, size int, err error) {
	for len(in.ahead)+in.unread == 0 {
		if err := in.beginFrame(); err != nil {
			return m, 0, err
		}
	}
	if err := in.readAhead(); err != nil {
		return m, 0, err
	}
	d := codec.NewDecoder(in.ahead)
	m = decodeHeader(d)
	size = int(d.Uint(math.MaxInt32))
	in.ahead = d.Rest()
	if d.Err() != nil || size > len(in.ahead)+in.unread {
		return m, 0, errMalformedFrame
	}
	return m, size, nil
}

func decodeHeader(d *codec.Decoder) message {
	return message{kind: kind(d.Byte()), id: d.Uint(math.MaxUint64), class: Class(d.Uint(uint64(classes - 1))), timeout: time.Duration(d.Int())}
}

// beginFrame reads past what wraps a frame: a protobuf message of one field, which is left out if the frame is empty.
func (in *incoming) beginFrame() error {
	size, err := in.source.Next()
	if err != nil || size == 0 {
		return err
	}
	if size > maxFrame {
		return fmt.Errorf("the frame has %d bytes: %w", size, ErrTooLarge)
	}
	in.unread = int(size)
	if err := in.readAhead(); err != nil {
		return err
	}
	d := codec.NewDecoder(in.ahead)
	tag := d.Uint(math.MaxUint64)
	length := d.Int()
	in.ahead = d.Rest()
	if d.Err() != nil || tag != protowire.EncodeTag(1, protowire.BytesType) || length != int64(len(in.ahead)+in.unread) {
		return errMalformedFrame
	}
	return nil
}

// readAhead reads a piece, unless the next header is there already.
func (in *incoming) readAhead() (err error) {
	if len(in.ahead) < maxHeader && in.unread > 0 {
		in.ahead, err = in.extend(min(in.unread, pieceBytes))
	}
	return err
}

// extend returns a copy of what is ahead, followed by n more bytes of the frame.
func (in *incoming) extend(n int) ([]byte, error) {
	data, err := in.source.Read(n)
	if err != nil {
		return nil, err
	}
	defer data.Free()
	in.unread -= n
	joined := make([]byte, len(in.ahead)+n)
	data.CopyTo(joined[copy(joined, in.ahead):])
	return joined, nil
}

// body shares no memory with the frame, which a call that waits would otherwise keep alive.
func (in *incoming) body(size int) ([]byte, error) {
	if size <= len(in.ahead) {
		body := append([]byte(nil), in.ahead[:size]...)
		in.ahead = in.ahead[size:]
		return body, nil
	}
	body, err := in.extend(size - len(in.ahead))
	in.ahead = nil
	return body, err
}

// skip passes over a body, and holds only a piece of it at a time.
func (in *incoming) skip(size int) error {
	buffered := min(size, len(in.ahead))
	in.ahead = in.ahead[buffered:]
	for left := size - buffered; left > 0; {
		n := min(left, pieceBytes)
		data, err := in.source.Read(n)
		if err != nil {
			return err
		}
		data.Free()
		in.unread -= n
		left -= n
	}
	return nil
}
