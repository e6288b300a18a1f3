package etcdfile

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
)

// bbolt's own reader trusts its file. It maps it and follows each pointer unchecked, so damage ends in a fault or an
// endless loop, and all that it has read stays in memory. This one checks each page, and holds one for each level.

const (
	boltMagic   = 0xED0CDAED
	boltVersion = 2

	// A page starts with its number (8 bytes), its kind (2), its count of elements (2), and how many more pages it runs on for (4).
	pageHeaderSize       = 16
	branchPage, leafPage = 1, 2
	// Each element then has a header, and their keys and values follow with no gap.
	elementHeaderSize = 16
	// A bucket's value is the number of its top page, and a counter. If the number is 0, the page itself follows.
	bucketHeaderSize = 16
	// metaSize is the length of what the first two pages hold. It ends in its checksum.
	metaSize = 64

	minPageSize, maxPageSize = 512, 1 << 20
	// No file of etcd's comes near these. They bound the memory that a damaged one can ask for.
	maxDepth, maxNodeSize = 32, 512 << 20
)

var littleEndian = binary.LittleEndian

func damaged(format string, args ...any) error {
	return fmt.Errorf("the file is damaged: "+format, args...)
}

// A meta is one of the first two pages. That of the later transaction says where the data is.
type meta struct {
	pageSize                 int64
	root, pages, transaction uint64
}

var errNoMagic = errors.New("no bbolt database")

// IsStart reports whether a file's first bytes are those of a snapshot, or of any other bbolt database.
func IsStart(start []byte) bool {
	return len(start) >= pageHeaderSize+4 && littleEndian.Uint32(start[pageHeaderSize:]) == boltMagic
}

func readMeta(in io.ReaderAt, offset int64) (meta, error) {
	b := make([]byte, metaSize)
	n, err := in.ReadAt(b, offset+pageHeaderSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return meta{}, err
	}
	m := meta{
		pageSize: int64(littleEndian.Uint32(b[8:])),
		root:     littleEndian.Uint64(b[16:]), pages: littleEndian.Uint64(b[40:]), transaction: littleEndian.Uint64(b[48:]),
	}
	sum := fnv.New64a()
	sum.Write(b[:metaSize-8])
	switch {
	case offset == 0 && littleEndian.Uint32(b) != boltMagic:
		return meta{}, errNoMagic
	case n < metaSize:
		return meta{}, errors.New("the file is cut short: it ends within its header")
	case sum.Sum64() != littleEndian.Uint64(b[metaSize-8:]):
		return meta{}, damaged("its header fails its checksum")
	case littleEndian.Uint32(b[4:]) != boltVersion || m.pageSize < minPageSize || m.pageSize > maxPageSize || m.pages > 1<<40:
		return meta{}, errors.New("the file is a bbolt database of a kind that etcd does not write")
	}
	return m, nil
}

// readHeader wants both metas whole. With one, there is no telling whether the other had later writes.
func readHeader(in io.ReaderAt) (meta, error) {
	first, err := readMeta(in, 0)
	if err != nil {
		return meta{}, err
	}
	second, err := readMeta(in, first.pageSize)
	if err != nil || second.transaction > first.transaction {
		return second, err
	}
	return first, nil
}

// An element is a key with its value, or in a branch with the page that starts at it.
type element struct {
	key, value []byte
	// offset is where the value is in the file.
	offset int64
	child  uint64
}

// A walk visits one bucket in the order of its keys.
type walk struct {
	in io.ReaderAt
	meta
	visit func(element) error
	// read counts pages. No page is in a tree twice, so more than the file has means a loop.
	read uint64
	last []byte
}

func (w *walk) bucket(ctx context.Context, bucket element) error {
	if len(bucket.value) < bucketHeaderSize {
		return damaged("%.40q is no bucket", bucket.key)
	}
	if top := littleEndian.Uint64(bucket.value); top != 0 {
		return w.page(ctx, top, 0)
	}
	inline := bucket.value[bucketHeaderSize:]
	n, ok := parseNode(inline, bucket.offset+bucketHeaderSize)
	if !ok || !n.isLeaf || n.size != int64(len(inline)) {
		return damaged("the bucket %.40q cannot be read", bucket.key)
	}
	return w.node(ctx, n, 0)
}

func (w *walk) page(ctx context.Context, number uint64, depth int) error {
	if number < 2 || number >= w.pages || depth > maxDepth {
		return damaged("it points to page %d, which cannot be right", number)
	}
	offset := int64(number) * w.pageSize
	b := make([]byte, w.pageSize)
	if _, err := w.in.ReadAt(b, offset); err != nil {
		return err
	}
	more := uint64(littleEndian.Uint32(b[12:]))
	w.read += 1 + more
	if littleEndian.Uint64(b) != number || number+more >= w.pages || w.read > w.pages || int64(more)*w.pageSize > maxNodeSize {
		return damaged("page %d is not what it should be", number)
	}
	b = append(b, make([]byte, int64(more)*w.pageSize)...)
	if _, err := w.in.ReadAt(b[w.pageSize:], offset+w.pageSize); err != nil {
		return err
	}
	// An empty bucket has no page of its own, so only the list of buckets can be an empty one.
	n, ok := parseNode(b, offset)
	if !ok || len(n.elements) == 0 && number != w.root {
		return damaged("page %d cannot be read", number)
	}
	return w.node(ctx, n, depth)
}

// A node is what a page holds, with those that it runs on into.
type node struct {
	elements []element
	isLeaf   bool
	// size is how many bytes it takes.
	size int64
}

func (w *walk) node(ctx context.Context, n node, depth int) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	for _, e := range n.elements {
		if bytes.Compare(e.key, w.last) <= 0 {
			return damaged("the keys at byte %d are out of order", e.offset)
		}
		var err error
		if n.isLeaf {
			w.last = e.key
			err = w.visit(e)
		} else {
			err = w.page(ctx, e.child, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func parseNode(b []byte, offset int64) (n node, ok bool) {
	if len(b) < pageHeaderSize {
		return node{}, false
	}
	kind, count := littleEndian.Uint16(b[8:]), int64(littleEndian.Uint16(b[10:]))
	next := pageHeaderSize + count*elementHeaderSize
	if kind != leafPage && kind != branchPage || next > int64(len(b)) {
		return node{}, false
	}
	for i := range count {
		at := pageHeaderSize + i*elementHeaderSize
		field := func(n int64) int64 { return int64(littleEndian.Uint32(b[at+4*n:])) }
		var (
			e                            element
			distance, keySize, valueSize int64
		)
		if kind == leafPage {
			distance, keySize, valueSize = field(1), field(2), field(3)
		} else {
			distance, keySize, e.child = field(0), field(1), littleEndian.Uint64(b[at+8:])
		}
		value, end := next+keySize, next+keySize+valueSize
		if at+distance != next || end > int64(len(b)) {
			return node{}, false
		}
		e.key, e.value, e.offset = b[next:value], b[value:end], offset+value
		n.elements = append(n.elements, e)
		next = end
	}
	n.isLeaf, n.size = kind == leafPage, next
	return n, true
}
