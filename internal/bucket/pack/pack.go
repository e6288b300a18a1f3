// Package pack is the format of a file that holds up to a thousand small objects.
//
// The directory driver keeps log slots in packs, because of what a commit costs there. A new file takes
// two syncs, its own and its folder's, and each waits for the file system's journal. A write into space
// that a file already has takes one sync of data alone.
//
//	mark     16 bytes, written once the file's name is durable
//	index    for each place: offset (4), length (4), and the sum of the place and the body (8)
//	bodies   and then zeros
//
// A body and its index entry are synced together, so a power cut may keep any part of the two. An object
// is therefore there only if its sum holds. One that is torn was never acknowledged, and counts as
// never written (TestAPackedObjectThatACrashHasTornNeverWas).
//
// This package neither locks nor syncs. Package dir does both.
package pack

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"

	"github.com/cespare/xxhash/v2"

	"github.com/picketdb/picket/internal/base/codec"
)

const (
	// Places is how many objects a pack can hold.
	Places = 1000
	// MaxBody is the largest body that is worth packing.
	MaxBody = 128 << 10
	// HeadSize is that of the mark and the index. The bodies start there.
	HeadSize = (1 + Places) * entrySize

	entrySize = 16
	mark      = "picket pack 1\n\x00\x00"

	// A pack grows by its own size in zeros, within these bounds, so that most syncs have no change of size to record.
	leastZeros = 64 << 10
	mostZeros  = 512 << 10
)

// A reader has a pack's mark and index as they were when it was loaded, and reads the bodies on demand.
type reader struct {
	source io.ReaderAt
	size   int64
	head   [HeadSize]byte
}

// A File is where a pack is stored.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Seeker
}

// A Pack reads and writes one file. It does not see what is written after Load, so it serves one request.
type Pack struct {
	reader
	file File
}

// Load reads the index. An empty file is an empty pack.
func Load(file File) (*Pack, error) {
	p := &Pack{reader: reader{source: file}, file: file}
	if _, err := file.ReadAt(p.head[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	// Seek gives the size. After a Stat, Linux would record the exact time of the next write, and its sync would cost more.
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	p.size = size
	return p, nil
}

// Unpack returns the whole objects in the content of the pack with that name, by their keys.
func Unpack(name string, content []byte) (map[string][]byte, error) {
	r := &reader{source: bytes.NewReader(content), size: int64(len(content))}
	copy(r.head[:], content)
	unmarked := [len(mark)]byte(r.head[:]) == [len(mark)]byte{}
	if !r.Marked() && !unmarked {
		return nil, codec.Damaged(name, errors.New("it is not a pack"))
	}
	bodies := map[string][]byte{}
	for place := range Places {
		body, err := r.Read(place)
		if err == nil {
			bodies[Key(name, place)] = body
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return bodies, nil
}

func entryAt(place int) int64 { return int64(1+place) * entrySize }

func sum(place int, body []byte) uint64 { return xxhash.Sum64(body) + uint64(place) }

// extent returns where the index has an object's body. It returns zeros for an entry that is
// blank, or that points outside the bodies because a power cut has taken the file's new size.
func (r *reader) extent(place int) (start, end int64) {
	entry := r.head[entryAt(place):]
	start = int64(binary.BigEndian.Uint32(entry))
	end = start + int64(binary.BigEndian.Uint32(entry[4:]))
	if start < HeadSize || end > min(r.size, start+MaxBody) {
		return 0, 0
	}
	return start, end
}

// free returns the offset after the last body.
func (r *reader) free() int64 {
	free := int64(HeadSize)
	for place := range Places {
		_, end := r.extent(place)
		free = max(free, end)
	}
	return free
}

// Indexed reports, without reading the file, whether a place has an entry. Its object may yet prove to be torn.
func (r *reader) Indexed(place int) bool {
	start, _ := r.extent(place)
	return start != 0
}

// Read returns fs.ErrNotExist for an object that is not there, or not whole.
func (r *reader) Read(place int) ([]byte, error) {
	start, end := r.extent(place)
	if start == 0 {
		return nil, fs.ErrNotExist
	}
	body := make([]byte, end-start)
	if _, err := r.source.ReadAt(body, start); err != nil {
		return nil, err
	}
	if sum(place, body) != binary.BigEndian.Uint64(r.head[entryAt(place)+8:]) {
		return nil, fs.ErrNotExist
	}
	return body, nil
}

// Empty reports whether the pack is known to hold nothing. A body that cannot be read may be something.
func (r *reader) Empty() bool {
	for place := range Places {
		if _, err := r.Read(place); !errors.Is(err, fs.ErrNotExist) {
			return false
		}
	}
	return true
}

// Marked reports whether somebody has made the file's name durable.
func (r *reader) Marked() bool { return string(r.head[:len(mark)]) == mark }

// Write adds an object after the last. The caller has kept other writers out since
// before Load, or two of them would put their bodies at the same offset.
func (p *Pack) Write(place int, body []byte) error {
	start := p.free()
	padded := body
	if start+int64(len(body)) > p.size {
		zeros := min(max(p.size, leastZeros), mostZeros)
		if place == 0 {
			zeros = mostZeros // the log has filled a pack before, and is likely to fill this one
		}
		padded = make([]byte, int64(len(body))+zeros)
		copy(padded, body)
	}
	if _, err := p.file.WriteAt(padded, start); err != nil {
		return err
	}
	entry := p.head[entryAt(place):][:entrySize]
	binary.BigEndian.PutUint32(entry, uint32(start))
	binary.BigEndian.PutUint32(entry[4:], uint32(len(body)))
	binary.BigEndian.PutUint64(entry[8:], sum(place, body))
	_, err := p.file.WriteAt(entry, entryAt(place))
	return err
}

// Erase blanks an object's entry. It needs no lock, since it touches no other's.
func (p *Pack) Erase(place int) error {
	entry := p.head[entryAt(place):][:entrySize]
	clear(entry)
	_, err := p.file.WriteAt(entry, entryAt(place))
	return err
}

// Mark records that the file's name is durable, which spares later writers the sync of its folder.
func (p *Pack) Mark() error {
	_, err := p.file.WriteAt([]byte(mark), 0)
	return err
}

// Unmark takes the mark out of a pack's content, for a copy whose name is not durable yet.
func Unmark(content []byte) { clear(content[:min(len(mark), len(content))]) }
