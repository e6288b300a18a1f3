package etcdfile

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/tidwall/btree"
)

const (
	// runBytes of records are sorted in memory at a time.
	runBytes = 32 << 20
	// recordOverhead is about what a record takes in memory beside its bytes.
	recordOverhead = 80
	// runBuffer is what a merge takes for each run, and so a thousandth of what it merges.
	runBuffer = 32 << 10
)

// A sorter puts records in the order of their keys, and those with the same key in the order in which they came.
// It is needed in both directions, since Picket is in the order of keys and etcd's file in that of revisions.
type sorter struct {
	scratch Scratch
	// limit is how many bytes it holds before it writes them out as a run.
	limit int
	held  []record
	size  int
	// file has the runs, one after the other, and ends says where each ends.
	file *os.File
	ends []int64
}

type record struct {
	key, value []byte
	arrival    int
}

func (r record) compare(other record) int {
	return cmp.Or(bytes.Compare(r.key, other.key), cmp.Compare(r.arrival, other.arrival))
}

func newSorter(scratch Scratch) *sorter { return &sorter{scratch: scratch, limit: runBytes} }

// add keeps the slices.
func (s *sorter) add(key, value []byte) error {
	s.held = append(s.held, record{key, value, len(s.held)})
	s.size += len(key) + len(value) + recordOverhead
	if s.size < s.limit {
		return nil
	}
	return s.spill()
}

// spill writes each record as the sizes of its key and value, and then those two.
func (s *sorter) spill() (err error) {
	if s.file == nil {
		if s.file, err = s.scratch(); err != nil {
			return err
		}
	}
	slices.SortFunc(s.held, record.compare)
	out := bufio.NewWriterSize(s.file, 1<<20)
	for _, r := range s.held {
		sizes := binary.AppendUvarint(binary.AppendUvarint(nil, uint64(len(r.key))), uint64(len(r.value)))
		for _, part := range [][]byte{sizes, r.key, r.value} {
			if _, err := out.Write(part); err != nil {
				return err
			}
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	end, err := s.file.Seek(0, io.SeekCurrent)
	s.ends = append(s.ends, end)
	s.held, s.size = nil, 0
	return err
}

// each visits all that has been added. It may be called again, and visit may keep the slices.
func (s *sorter) each(ctx context.Context, visit func(key, value []byte) error) error {
	next, err := s.start()
	for err == nil {
		var r *record
		if r, err = next(); err != nil || r == nil {
			break
		}
		err = cmp.Or(visit(r.key, r.value), context.Cause(ctx))
	}
	return err
}

// start returns a function that gives each record in turn, and then nil.
func (s *sorter) start() (next func() (*record, error), _ error) {
	if s.file != nil {
		return s.merge()
	}
	slices.SortFunc(s.held, record.compare)
	rest := s.held
	return func() (first *record, _ error) {
		if len(rest) > 0 {
			first, rest = &rest[0], rest[1:]
		}
		return first, nil
	}, nil
}

// A run is being merged. Only the key of its next record has been read, since a value may be large.
type run struct {
	in        *bufio.Reader
	next      record
	valueSize uint64
}

func (s *sorter) merge() (next func() (*record, error), _ error) {
	if len(s.held) > 0 {
		if err := s.spill(); err != nil {
			return nil, err
		}
	}
	runs := btree.NewBTreeG(func(a, b *run) bool { return a.next.compare(b.next) < 0 })
	var start int64
	for i, end := range s.ends {
		r := &run{in: bufio.NewReaderSize(io.NewSectionReader(s.file, start, end-start), runBuffer), next: record{arrival: i}}
		if err := r.advance(runs); err != nil {
			return nil, err
		}
		start = end
	}
	return func() (*record, error) {
		r, found := runs.PopMin()
		if !found {
			return nil, nil
		}
		first := &record{key: r.next.key, value: make([]byte, r.valueSize)}
		if _, err := io.ReadFull(r.in, first.value); err != nil {
			return nil, err
		}
		return first, r.advance(runs)
	}, nil
}

// advance reads the next key, and puts the run among the others, unless it has ended.
func (r *run) advance(runs *btree.BTreeG[*run]) error {
	keySize, err := binary.ReadUvarint(r.in)
	if errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	if r.valueSize, err = binary.ReadUvarint(r.in); err != nil {
		return err
	}
	r.next.key = make([]byte, keySize)
	if _, err := io.ReadFull(r.in, r.next.key); err != nil {
		return err
	}
	runs.Set(r)
	return nil
}

func (s *sorter) close() error {
	if s.file == nil {
		return nil
	}
	return s.file.Close()
}
