package codec

import (
	"encoding/binary"
	"errors"
	"math"
	"time"
)

// An Encoder appends varints and length-prefixed strings to itself.
type Encoder []byte

// Byte appends one byte.
func (e *Encoder) Byte(b byte) { *e = append(*e, b) }

// Uint appends a varint.
func (e *Encoder) Uint(v uint64) { *e = binary.AppendUvarint(*e, v) }

// Int appends a number that is not negative.
func (e *Encoder) Int(v int64) { e.Uint(uint64(v)) }

// Count appends the length of a list.
func (e *Encoder) Count(n int) { e.Uint(uint64(n)) }

// Bytes appends b behind its length.
func (e *Encoder) Bytes(b []byte) {
	e.Count(len(b))
	*e = append(*e, b...)
}

// Text appends s behind its length.
func (e *Encoder) Text(s string) {
	e.Count(len(s))
	*e = append(*e, s...)
}

var errMalformed = errors.New("malformed field")

// A Decoder reads what an Encoder wrote. After the first failure every read
// gives zero, so a caller checks once, with Finish.
type Decoder struct {
	rest []byte
	err  error
}

// NewDecoder reads data, which the byte slices that it returns alias.
func NewDecoder(data []byte) *Decoder { return &Decoder{rest: data} }

// Fail stops the decoder.
func (d *Decoder) Fail(err error) {
	if d.err == nil {
		d.rest, d.err = nil, err
	}
}

// More reports whether anything is left to read.
func (d *Decoder) More() bool { return len(d.rest) > 0 }

// Err returns the first failure so far.
func (d *Decoder) Err() error { return d.err }

// Finish returns the first failure. Bytes left unread are one.
func (d *Decoder) Finish() error {
	if d.More() {
		d.Fail(errors.New("unexpected bytes at the end"))
	}
	return d.err
}

// Byte reads one byte.
func (d *Decoder) Byte() byte {
	if !d.More() {
		d.Fail(errMalformed)
		return 0
	}
	return d.take(1)[0]
}

// Uint reads a varint no larger than limit.
func (d *Decoder) Uint(limit uint64) uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 || v > limit {
		d.Fail(errMalformed)
		return 0
	}
	d.take(n)
	return v
}

// Int reads a number that is not negative.
func (d *Decoder) Int() int64 { return int64(d.Uint(math.MaxInt64)) }

// Count reads the length of a list whose items take a byte or more each, so
// that a damaged length cannot cause a huge allocation.
func (d *Decoder) Count() int {
	n := d.Int()
	if n > int64(len(d.rest)) {
		d.Fail(errMalformed)
		return 0
	}
	return int(n)
}

// Bytes reads a length-prefixed string. An empty one is nil.
func (d *Decoder) Bytes() []byte {
	if n := d.Count(); n > 0 {
		return d.take(n)
	}
	return nil
}

// Text reads a length-prefixed string.
func (d *Decoder) Text() string { return string(d.Bytes()) }

// Rest reads all that is left.
func (d *Decoder) Rest() []byte { return d.take(len(d.rest)) }

func (d *Decoder) take(n int) []byte {
	taken := d.rest[:n:n]
	d.rest = d.rest[n:]
	return taken
}

// List reads a count and then as many items.
func List[T any](d *Decoder, item func(*Decoder) T) []T {
	var items []T
	for n := d.Count(); n > 0 && d.err == nil; n-- {
		items = append(items, item(d))
	}
	return items
}

// A Duration is stored as text, such as "30s".
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}
