package etcdfile

import (
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"slices"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"
)

const (
	// commitBytes ends a transaction, since bbolt keeps all of one in memory.
	commitBytes = 8 << 20
	// partBytes is how much of the file is sent at once.
	partBytes = 32 << 10
)

// A builder fills a bbolt database in a scratch file. Each bucket must get its keys in order. Then bbolt reads
// only the last pages of each, so little of its mapping of the file is ever in memory.
type builder struct {
	file    *os.File
	db      *bolt.DB
	pending []entry
	size    int
}

type entry struct {
	bucket     string
	key, value []byte
}

func newBuilder(scratch Scratch) (*builder, error) {
	file, err := scratch()
	if err != nil {
		return nil, err
	}
	// bbolt closes the file from here on, even if it fails.
	db, err := bolt.Open(file.Name(), 0o600, &bolt.Options{
		NoSync: true, NoGrowSync: true,
		OpenFile: func(string, int, os.FileMode) (*os.File, error) { return file, nil },
	})
	if err != nil {
		return nil, err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		for _, name := range slices.Concat(dataBuckets, clusterBuckets) {
			if _, err := tx.CreateBucket([]byte(name)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &builder{file: file, db: db}, nil
}

// put keeps the slices.
func (b *builder) put(bucket string, key, value []byte) error {
	b.pending = append(b.pending, entry{bucket, key, value})
	b.size += len(key) + len(value) + recordOverhead
	if b.size < commitBytes {
		return nil
	}
	return b.commit()
}

func (b *builder) putMessage(bucket string, key []byte, message proto.Message) error {
	value, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	return b.put(bucket, key, value)
}

func (b *builder) commit() error {
	pending := b.pending
	b.pending, b.size = nil, 0
	return b.db.Update(func(tx *bolt.Tx) error {
		for _, e := range pending {
			bucket, err := tx.CreateBucketIfNotExists([]byte(e.bucket))
			if err != nil {
				return err
			}
			bucket.FillPercent = 1
			if err := bucket.Put(e.key, e.value); err != nil {
				return err
			}
		}
		return nil
	})
}

// stream sends the database and then its hash. It reads the file, and not the mapping, which would stay in memory.
func (b *builder) stream(send Sender) error {
	if err := b.commit(); err != nil {
		return err
	}
	var remaining int64
	err := b.db.View(func(tx *bolt.Tx) error {
		remaining = tx.Size()
		return nil
	})
	if err != nil {
		return err
	}
	hash := sha256.New()
	in := io.TeeReader(io.NewSectionReader(b.file, 0, remaining), hash)
	for remaining > 0 {
		part := make([]byte, min(remaining, partBytes))
		if _, err := io.ReadFull(in, part); err != nil {
			return err
		}
		remaining -= int64(len(part))
		if err := send(part, remaining); err != nil {
			return err
		}
	}
	return send(hash.Sum(nil), 0)
}

func (b *builder) close() error { return b.db.Close() }
