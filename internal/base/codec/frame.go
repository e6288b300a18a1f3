// Package codec puts a format version and a checksum around every stored object.
//
// The checksum covers the object's key as well, so an object that was copied to
// the wrong place reads as damaged.
package codec

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"
)

const (
	// Format is the newest stored format that this build reads.
	Format = 2
	// firstFormat is in the envelope of every object that is as the first release wrote it.
	firstFormat = 1
)

// A Versioned value says which format its object has. A build that reads only earlier ones refuses the object by name.
type Versioned interface {
	// StoredFormat may return 0 for the first.
	StoredFormat() int
}

var (
	// ErrDamaged reports an object that is missing or is not what was written.
	ErrDamaged = errors.New("the store is damaged")
	// ErrMissing is the first of those.
	ErrMissing = errors.New("is missing")
	// ErrNewerFormat reports an object written by a later version.
	ErrNewerFormat = errors.New("newer format")
)

// IsUnreadable reports whether err is about what an object holds, and not about reaching it.
func IsUnreadable(err error) bool {
	return errors.Is(err, ErrDamaged) || errors.Is(err, ErrNewerFormat)
}

// Damaged names an object and what is wrong with it.
func Damaged(key string, cause error) error {
	return fmt.Errorf("%w: object %s: %w", ErrDamaged, key, cause)
}

// Missing names an object that must exist and does not.
func Missing(key string) error {
	return fmt.Errorf("%w: object %s %w", ErrDamaged, key, ErrMissing)
}

// ErrChecksum is the cause of most damage.
var ErrChecksum = errors.New("checksum mismatch")

const (
	magic   = "PKT"
	sumSize = 8

	// Overhead is what Frame adds to its payload.
	Overhead = len(magic) + 1 + sumSize
)

// Frame makes a binary object from the concatenated parts.
func Frame(key string, parts ...[]byte) []byte {
	size := Overhead
	for _, part := range parts {
		size += len(part)
	}
	out := append(append(make([]byte, 0, size), magic...), firstFormat)
	for _, part := range parts {
		out = append(out, part...)
	}
	return binary.BigEndian.AppendUint64(out, checksum(key, out))
}

// Unframe verifies a binary object and returns its payload, which aliases body.
func Unframe(key string, body []byte) ([]byte, error) {
	if len(body) < Overhead {
		return nil, Damaged(key, errors.New("it is cut short"))
	}
	framed, sum := body[:len(body)-sumSize], body[len(body)-sumSize:]
	if !bytes.HasPrefix(framed, []byte(magic)) || checksum(key, framed) != binary.BigEndian.Uint64(sum) {
		return nil, Damaged(key, ErrChecksum)
	}
	if err := checkFormat(key, int(framed[len(magic)])); err != nil {
		return nil, err
	}
	return framed[len(magic)+1:], nil
}

type document struct {
	Format   int             `json:"format"`
	Checksum string          `json:"checksum"`
	Data     json.RawMessage `json:"data"`
}

// MarshalText makes an object that a person can read.
func MarshalText[T any](key string, value T) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", key, err)
	}
	format := firstFormat
	if versioned, ok := any(value).(Versioned); ok {
		format = max(format, versioned.StoredFormat())
	}
	text, err := json.MarshalIndent(document{format, textChecksum(key, data), data}, "", "  ")
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", key, err)
	}
	return append(text, '\n'), nil
}

// UnmarshalText verifies and decodes what MarshalText made. White space does not count.
func UnmarshalText[T any](key string, body []byte) (T, error) {
	var (
		value T
		doc   document
		data  bytes.Buffer
	)
	if err := json.Unmarshal(body, &doc); err != nil {
		return value, Damaged(key, err)
	}
	if err := checkFormat(key, doc.Format); err != nil {
		return value, err
	}
	if json.Compact(&data, doc.Data) != nil || textChecksum(key, data.Bytes()) != doc.Checksum {
		return value, Damaged(key, ErrChecksum)
	}
	if err := json.Unmarshal(doc.Data, &value); err != nil {
		return value, Damaged(key, err)
	}
	return value, nil
}

func checkFormat(key string, format int) error {
	switch {
	case format > Format:
		return fmt.Errorf("%w: object %s has format %d, and this build reads up to %d: upgrade Picket",
			ErrNewerFormat, key, format, Format)
	case format < firstFormat:
		return Damaged(key, errors.New("it has no format version"))
	}
	return nil
}

func checksum(key string, data []byte) uint64 {
	digest := xxhash.NewWithSeed(xxhash.Sum64String(key))
	_, _ = digest.Write(data) // a hash never fails
	return digest.Sum64()
}

func textChecksum(key string, data []byte) string { return fmt.Sprintf("%016x", checksum(key, data)) }
