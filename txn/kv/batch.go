package kv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/picketdb/picket/internal/base/codec"
)

const batchFrame = "batch"

// ErrUnexpected reports that a key does not have the value that a batch expects.
var ErrUnexpected = errors.New("a key is not as expected")

// A Batch is work as data: values to expect, and then writes. Stage it by its Apply method.
// The zero value is empty. A batch copies the values that it is given.
type Batch struct {
	// In both, nil stands for no value.
	expected, writes map[string][]byte
}

func set(values *map[string][]byte, key string, value []byte) {
	if *values == nil {
		*values = map[string][]byte{}
	}
	(*values)[key] = value
}

// present returns a copy that is not nil.
func present(value []byte) []byte { return append([]byte{}, value...) }

// Put sets the value of key.
func (b *Batch) Put(key string, value []byte) { set(&b.writes, key, present(value)) }

// Delete removes key.
func (b *Batch) Delete(key string) { set(&b.writes, key, nil) }

// Expect makes the batch fail unless key has this value before its writes.
func (b *Batch) Expect(key string, value []byte) { set(&b.expected, key, present(value)) }

// ExpectMissing makes the batch fail if key has a value before its writes.
func (b *Batch) ExpectMissing(key string) { set(&b.expected, key, nil) }

// Apply does the batch in tx. It has the form of work for txn.Stage, which runs at the commit, so change b no more until then.
func (b *Batch) Apply(ctx context.Context, tx *Tx) error {
	for _, key := range slices.Sorted(maps.Keys(b.expected)) {
		value, err := tx.Get(ctx, key)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		if want := b.expected[key]; (err == nil) != (want != nil) || !bytes.Equal(value, want) {
			return fmt.Errorf("%w: %.80q", ErrUnexpected, key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(b.writes)) {
		if err := tx.write(key, b.writes[key]); err != nil {
			return err
		}
	}
	return nil
}

// keys returns all that the batch touches, in order.
func (b *Batch) keys() []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(b.expected)), maps.Keys(b.writes))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// MarshalBinary gives the same bytes for batches that do the same, in whatever order they were built.
func (b *Batch) MarshalBinary() ([]byte, error) { return b.encode(), nil }

func (b *Batch) encode() []byte {
	var e codec.Encoder
	for _, values := range []map[string][]byte{b.expected, b.writes} {
		e.Count(len(values))
		for _, key := range slices.Sorted(maps.Keys(values)) {
			e.Text(key)
			if values[key] == nil {
				e.Uint(0)
			} else {
				e.Uint(1)
				e.Bytes(values[key])
			}
		}
	}
	return codec.Frame(batchFrame, e)
}

// UnmarshalBinary reads what MarshalBinary gave, and refuses it if it is damaged.
func (b *Batch) UnmarshalBinary(data []byte) error {
	payload, err := codec.Unframe(batchFrame, data)
	if err != nil {
		return err
	}
	var read Batch
	d := codec.NewDecoder(payload)
	for _, values := range []*map[string][]byte{&read.expected, &read.writes} {
		for range d.Count() {
			key := d.Text()
			if d.Uint(1) == 0 {
				set(values, key, nil)
			} else {
				set(values, key, present(d.Bytes()))
			}
		}
	}
	if err := d.Finish(); err != nil {
		return codec.Damaged(batchFrame, err)
	}
	*b = read
	return nil
}
