package bucket

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"path"

	"github.com/picketdb/picket/internal/base/codec"
)

// IsPack reports whether a listed key is a directory's pack. Only a bucket to which a directory's files have been uploaded lists one.
func IsPack(key string) bool { return isPack(path.Base(key)) }

// BeforePack returns a key to list after, so as to see both a numbered key and the pack that may hold it.
func BeforePack(key string) string { return key[:len(key)-placeDigits] }

// Unpack returns the bodies that an uploaded pack holds, by their keys. As in a directory, one
// that is not whole never was, and an object that has one of the keys hides the packed body.
func (c Client) Unpack(ctx context.Context, key string) (map[string][]byte, error) {
	object, err := c.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	p := &packReader{source: bytes.NewReader(object.Body), size: int64(len(object.Body))}
	copy(p.head[:], object.Body)
	if !p.marked() && [entrySize]byte(p.head[:]) != [entrySize]byte{} {
		return nil, codec.Damaged(key, errors.New("it is not a pack"))
	}
	bodies := map[string][]byte{}
	for n := range packObjects {
		body, err := p.read(n)
		if err == nil {
			bodies[packedKey(key, n)] = body
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return bodies, nil
}
