package etcdfile

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"google.golang.org/protobuf/proto"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/kv"
)

// newestMinor is that of the last etcd 3 whose file is known.
const newestMinor = 7

// A File is a snapshot of etcd's, or a member's own database.
type File struct {
	// Hashed is set for a snapshot, whose hash is right. In a member's database, only damage to the structure shows.
	Hashed bool

	in io.ReaderAt
	meta
	buckets map[string]element
	// compacted is the revision of the last compaction, or 0.
	compacted int64
}

// Open checks that a file is etcd's and whole. An error says what is wrong with it.
func Open(ctx context.Context, in io.ReaderAt, size int64) (*File, error) {
	header, err := readHeader(in)
	if errors.Is(err, errNoMagic) {
		return nil, describeForeign(in, size)
	} else if err != nil {
		return nil, err
	}
	f := &File{in: in, meta: header, buckets: map[string]element{}}
	if err := f.checkEnd(ctx, size); err != nil {
		return nil, err
	}
	top := walk{in: in, meta: header, visit: func(e element) error {
		f.buckets[string(e.key)] = e
		return nil
	}}
	if err := top.page(ctx, header.root, 0); err != nil {
		return nil, err
	}
	for _, name := range dataBuckets {
		if _, found := f.buckets[name]; !found {
			return nil, fmt.Errorf("the file is a bbolt database, but not etcd's: it has no bucket %q", name)
		}
	}
	return f, f.walk(ctx, metaBucket, f.noteMeta)
}

// describeForeign knows the files that are likely to be taken for a snapshot.
func describeForeign(in io.ReaderAt, size int64) error {
	if size == 0 {
		return errors.New("the file is empty")
	}
	start := make([]byte, min(size, 4))
	if _, err := in.ReadAt(start, 0); err != nil {
		return err
	}
	advice := "make one with etcdctl snapshot save"
	startsWith := func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) }
	switch {
	case slices.ContainsFunc([]string{"\x1f\x8b", "PK\x03\x04", "\x28\xb5\x2f\xfd", "\xfd7zX", "BZh"}, startsWith):
		advice = "it is compressed, so unpack it first"
	case startsWith("{"):
		advice = "it looks like JSON, which picket import FILE reads"
	}
	return fmt.Errorf("the file is not a snapshot of etcd: %s", advice)
}

// checkEnd checks the length, and the hash if there is one. A member's database may go on past its last page.
func (f *File) checkEnd(ctx context.Context, size int64) error {
	data := int64(f.pages) * f.pageSize
	switch {
	case size < data:
		return fmt.Errorf("the file is cut short: it has %d bytes, and its header says %d", size, data)
	case size%minPageSize == 0:
		return nil
	case size%minPageSize != sha256.Size:
		return errors.New("the file is cut short, or has been added to: it ends in neither a whole page nor a hash")
	}
	hash, stored := sha256.New(), make([]byte, sha256.Size)
	body := io.NewSectionReader(f.in, 0, size-sha256.Size)
	for left := body.Size(); left > 0; left -= runBytes {
		_, err := io.CopyN(hash, body, min(left, runBytes))
		if err := errors.Join(err, context.Cause(ctx)); err != nil {
			return err
		}
	}
	if _, err := f.in.ReadAt(stored, body.Size()); err != nil {
		return err
	}
	if !bytes.Equal(hash.Sum(nil), stored) {
		return damaged("it does not match the SHA-256 at its end")
	}
	f.Hashed = true
	return nil
}

func (f *File) noteMeta(e element) error {
	switch string(e.key) {
	case compactionBegunKey, compactionDoneKey:
		revision, _, err := parseVersionKey(e.value)
		f.compacted = max(f.compacted, revision)
		return err
	case storageVersionKey:
		var major, minor int
		_, err := fmt.Sscanf(string(e.value), "%d.%d", &major, &minor)
		if len(e.value) > 0 && (err != nil || major != 3 || minor > newestMinor) {
			return fmt.Errorf("the file is in the format of etcd %.20q, and the newest that is known is 3.%d: import from the running etcd", e.value, newestMinor)
		}
	}
	return nil
}

// walk visits nothing in a bucket that the file lacks.
func (f *File) walk(ctx context.Context, name string, visit func(element) error) error {
	bucket, found := f.buckets[name]
	if !found {
		return nil
	}
	w := walk{in: f.in, meta: f.meta, visit: visit}
	return w.bucket(ctx, bucket)
}

// TTLs returns the time to live of every lease, by its id.
func (f *File) TTLs(ctx context.Context) (map[int64]int64, error) {
	ttls := map[int64]int64{}
	err := f.walk(ctx, leaseBucket, func(e element) error {
		lease := new(leasepb.Lease)
		if proto.Unmarshal(e.value, lease) != nil || !bytes.Equal(e.key, keyspace.Number(lease.GetID())) {
			return damaged("the lease %.8x cannot be read", e.key)
		}
		ttls[lease.GetID()] = lease.GetTTL()
		return nil
	})
	return ttls, err
}

// EachInSpace visits the keys of named spaces, which a snapshot of Picket has, as the writes that store them.
func (f *File) EachInSpace(ctx context.Context, visit func(space string, w kv.Write) error) error {
	return f.walk(ctx, spaceBucket, func(e element) error {
		nameEnd := 1 + int(e.key[0])
		if nameEnd == 1 || nameEnd > 1+keyspace.MaxSpaceName || nameEnd >= len(e.key) || len(e.value) < 8 {
			return damaged("%.60q is no key of a named space", e.key)
		}
		return visit(string(e.key[1:nameEnd]), kv.Write{
			Key: slices.Concat(spacePrefix, e.key), Value: slices.Clone(e.value[8:]), Expires: hlc.Timestamp(keyspace.LastNumber(e.value[:8])),
		})
	})
}
