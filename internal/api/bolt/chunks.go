package bolt

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"
	"slices"
)

// A message goes as chunks, each with a length of two bytes, and ends with an empty one. An empty chunk by itself keeps a connection alive.

// readMessage asks admit before it keeps each chunk, with the size that the message then has.
// An error of admit's stops it. Once admit has said no, the rest is read and dropped, and the message is nil.
func readMessage(r io.Reader, admit func(size int) (bool, error)) (message []byte, _ error) {
	var header [2]byte
	for dropping := false; ; {
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return nil, err
		}
		size := int(binary.BigEndian.Uint16(header[:]))
		if size == 0 && (dropping || len(message) > 0) {
			return message, nil
		}
		if !dropping {
			kept, err := admit(len(message) + size)
			if err != nil {
				return nil, err
			}
			dropping = !kept
		}

		var err error
		if dropping {
			message = nil
			_, err = io.CopyN(io.Discard, r, int64(size))
		} else {
			message = slices.Grow(message, size)[:len(message)+size]
			_, err = io.ReadFull(r, message[len(message)-size:])
		}
		if err != nil {
			return nil, err
		}
	}
}

func writeMessage(w *bufio.Writer, message []byte) error {
	for chunk := range slices.Chunk(message, math.MaxUint16) {
		if err := writeChunk(w, chunk); err != nil {
			return err
		}
	}
	return writeChunk(w, nil)
}

func writeChunk(w *bufio.Writer, chunk []byte) error {
	if _, err := w.Write(binary.BigEndian.AppendUint16(w.AvailableBuffer(), uint16(len(chunk)))); err != nil {
		return err
	}
	_, err := w.Write(chunk)
	return err
}
