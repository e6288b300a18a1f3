package etcdfile

import (
	"bytes"
	"context"
	"errors"
	"io"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/picketdb/picket/internal/base/keyspace"
)

// Keys is an index of the keys that a file has at its last revision.
type Keys struct {
	Revision int64

	in io.ReaderAt
	// versions has, under its key, where each put starts and ends in the file, and nothing for a delete.
	versions *sorter
}

// Keys reads and checks every version. The caller closes the result.
func (f *File) Keys(ctx context.Context, scratch Scratch) (*Keys, error) {
	k := &Keys{Revision: max(1, f.compacted), in: f.in, versions: newSorter(scratch)}
	if err := f.walk(ctx, keyBucket, k.index); err != nil {
		return nil, errors.Join(err, k.Close())
	}
	return k, nil
}

func (k *Keys) index(e element) error {
	revision, isDelete, err := parseVersionKey(e.key)
	if err != nil {
		return err
	}
	k.Revision = max(k.Revision, revision)
	if len(e.value) == 0 {
		return nil // it only raises the revision, as a restore with --bump-revision does
	}
	pair := new(mvccpb.KeyValue)
	err = proto.Unmarshal(e.value, pair)
	switch {
	case err != nil, len(pair.GetKey()) == 0, !isDelete && pair.GetModRevision() != revision:
		return damaged("a key of revision %d cannot be read", revision)
	case isDelete:
		return k.versions.add(pair.GetKey(), nil)
	}
	return k.versions.add(pair.GetKey(), append(keyspace.Number(e.offset), keyspace.Number(e.offset+int64(len(e.value)))...))
}

// Each visits the keys in order. It may be called again.
func (k *Keys) Each(ctx context.Context, visit func(*mvccpb.KeyValue) error) error {
	var last record
	visitLast := func() error {
		if len(last.value) == 0 {
			return nil
		}
		pair, err := k.read(keyspace.LastNumber(last.value[:8]), keyspace.LastNumber(last.value))
		if err != nil {
			return err
		}
		return visit(pair)
	}
	err := k.versions.each(ctx, func(key, place []byte) (err error) {
		if !bytes.Equal(key, last.key) {
			err = visitLast()
		}
		last = record{key: key, value: place}
		return err
	})
	if err != nil {
		return err
	}
	return visitLast()
}

func (k *Keys) read(start, end int64) (*mvccpb.KeyValue, error) {
	b := make([]byte, end-start)
	if _, err := k.in.ReadAt(b, start); err != nil {
		return nil, err
	}
	pair := new(mvccpb.KeyValue)
	return pair, proto.Unmarshal(b, pair)
}

// Close frees the index.
func (k *Keys) Close() error { return k.versions.close() }
