package stream

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// bufferBytes is the size of HTTP/2's frames, unless a peer allows more.
const bufferBytes = 16 << 10

var errMalformed = errors.New("a message is compressed, or is no frame")

// writeFrame writes one of gRPC's messages: a zero for no compression, a length, and the frame as field 1.
func writeFrame(w *bufio.Writer, frame []byte) error {
	header := make([]byte, 5, 16)
	if len(frame) > 0 {
		header = protowire.AppendVarint(protowire.AppendTag(header, 1, protowire.BytesType), uint64(len(frame)))
	}
	binary.BigEndian.PutUint32(header[1:], uint32(len(header)-5+len(frame)))
	_, _ = w.Write(header) // the first error stays, and Flush returns it
	_, _ = w.Write(frame)
	return w.Flush()
}

// messages is the Source of a body.
type messages struct{ body *bufio.Reader }

func newMessages(body io.Reader) messages { return messages{bufio.NewReaderSize(body, bufferBytes)} }

func (m messages) Next() (size int64, err error) {
	var header [5]byte
	if _, err := io.ReadFull(m.body, header[:]); err != nil {
		return 0, err
	}
	if header[0] != 0 {
		return 0, errMalformed
	}
	return int64(binary.BigEndian.Uint32(header[1:])), nil
}

func (m messages) Read(n int) (mem.BufferSlice, error) {
	data := make([]byte, n)
	_, err := io.ReadFull(m.body, data)
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

// readFrame reads the whole of the next message.
func (m messages) readFrame() ([]byte, error) {
	size, err := m.Next()
	if err != nil || size == 0 {
		return nil, err
	}
	if size > MaxFrame {
		return nil, fmt.Errorf("a frame has %d bytes, and the limit is %d", size, MaxFrame)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(m.body, data); err != nil {
		return nil, err
	}
	frame, n := protowire.ConsumeBytes(data[1:])
	if uint64(data[0]) != protowire.EncodeTag(1, protowire.BytesType) || n != len(data)-1 {
		return nil, errMalformed
	}
	return frame, nil
}
