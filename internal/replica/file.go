package replica

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/cespare/xxhash/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/oklog/ulid/v2"

	"github.com/picketdb/picket/internal/base/codec"
)

// The file is a header, frames, and zeros.
//
//	header   a framed object: the disk's id and a salt, a ULID each
//	frame    length (8), sum of the payload (8), sum of those two and its own offset (8), payload
//
// The salt is new in each file and seeds the sums, so nothing in a payload can pass for a frame.
const (
	fileName, newFileName, damagedFileName, lockName = "tail", "tail.new", "tail.damaged", "lock"

	headerSize      = codec.Overhead + 2*len(ulid.ULID{})
	frameHeaderSize = 24
	// Zeros are written ahead of the frames, so that a sync has no change of size to record.
	leastZeros, mostZeros = 4 << 10, 1 << 20
)

// A file has one frame for each sync. So only the last can be torn, and a bad one before a good one is damage.
type file struct {
	handle    vfs.File
	salt      uint64
	end, size int64
}

func frameSum(salt uint64, offset int64, header []byte) uint64 {
	var input [32]byte
	copy(input[:16], header)
	binary.BigEndian.PutUint64(input[16:], salt)
	binary.BigEndian.PutUint64(input[24:], uint64(offset))
	return xxhash.Sum64(input[:])
}

// createFile replaces the file in dir with one that has a single frame, or leaves it as it is.
func createFile(fs vfs.FS, dir string, disk ulid.ULID, payload []byte) (*file, error) {
	handle, err := fs.Create(fs.PathJoin(dir, newFileName), vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	salt := ulid.Make()
	f := &file{handle: handle, salt: xxhash.Sum64(salt[:]), end: int64(headerSize)}
	if _, err = handle.WriteAt(codec.Frame(fileName, disk[:], salt[:]), 0); err == nil {
		err = f.append(payload)
	}
	// An empty frame after it shows that the first was whole.
	if err == nil {
		err = f.append(nil)
	}
	if err == nil {
		err = fs.Rename(fs.PathJoin(dir, newFileName), fs.PathJoin(dir, fileName))
	}
	if err == nil {
		err = syncDir(fs, dir)
	}
	if err != nil {
		return nil, errors.Join(err, handle.Close())
	}
	return f, nil
}

func syncDir(fs vfs.FS, dir string) error {
	handle, err := fs.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(handle.Sync(), handle.Close())
}

// append returns once the frame is synced. After a failure the file is not used again.
func (f *file) append(payload []byte) error {
	frame := make([]byte, 0, frameHeaderSize+len(payload))
	frame = binary.BigEndian.AppendUint64(frame, uint64(len(payload)))
	frame = binary.BigEndian.AppendUint64(frame, xxhash.Sum64(payload))
	frame = append(binary.BigEndian.AppendUint64(frame, frameSum(f.salt, f.end, frame)), payload...)
	at := f.end
	f.end += int64(len(frame))
	if f.end > f.size {
		frame = append(frame, make([]byte, min(max(f.size, leastZeros), mostZeros))...)
		f.size = at + int64(len(frame))
	}
	if _, err := f.handle.WriteAt(frame, at); err != nil {
		return err
	}
	return f.handle.SyncData()
}

func readFile(fs vfs.FS, path string) ([]byte, error) {
	handle, err := fs.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(handle)
	return data, errors.Join(err, handle.Close())
}

// frameAt returns a frame's payload, if it is whole, and whether a frame was even begun there.
func frameAt(data []byte, salt uint64, offset int) (payload []byte, begun, whole bool) {
	if len(data)-offset < frameHeaderSize {
		return nil, false, false
	}
	header, rest := data[offset:offset+frameHeaderSize], data[offset+frameHeaderSize:]
	if binary.BigEndian.Uint64(header[16:]) != frameSum(salt, int64(offset), header) {
		return nil, false, false
	}
	payload = rest[:min(binary.BigEndian.Uint64(header), uint64(len(rest)))]
	return payload, true, xxhash.Sum64(payload) == binary.BigEndian.Uint64(header[8:])
}

// decodeFile returns the disk's id, and the payloads that were synced.
func decodeFile(data []byte) (disk ulid.ULID, payloads [][]byte, err error) {
	header, err := codec.Unframe(fileName, data[:min(len(data), headerSize)])
	if err != nil {
		return disk, nil, err
	}
	salt, offset := xxhash.Sum64(header[copy(disk[:], header):]), headerSize
	for {
		payload, _, whole := frameAt(data, salt, offset)
		if !whole {
			break
		}
		payloads, offset = append(payloads, payload), offset+frameHeaderSize+len(payload)
	}
	damaged := len(payloads) < 2
	for later, end := offset+1, len(bytes.TrimRight(data, "\x00")); later < end && !damaged; later++ {
		_, damaged, _ = frameAt(data, salt, later)
	}
	if damaged {
		return disk, nil, codec.Damaged(fileName, fmt.Errorf("%w at byte %d", codec.ErrChecksum, offset))
	}
	return disk, payloads, nil
}
