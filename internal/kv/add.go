package kv

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
)

var (
	// ErrNotNumber refuses to add to a value that is not a whole number in decimal text.
	ErrNotNumber = errors.New("not a whole number of 64 bits")
	// ErrOverflow refuses a sum that 64 bits do not hold.
	ErrOverflow = errors.New("the sum overflows 64 bits")
)

// AddedTo returns the put that an Add comes to at some time, given what its key has.
// It keeps the value's deadline and lease, or a counter that was meant to expire would stay for ever.
func (w Write) AddedTo(prior Item, now hlc.Timestamp) (Write, error) {
	if !prior.Live() || prior.ExpiredAt(now) {
		return w.AddedToNothing(), nil
	}
	n, err := strconv.ParseInt(string(prior.Value), 10, 64)
	if err != nil {
		return Write{}, fmt.Errorf("add to %.80q: its value %.40q is %w", keyspace.User(w.Key), prior.Value, ErrNotNumber)
	}
	total, err := sum(w.Key, n, *w.Add)
	if err != nil {
		return Write{}, err
	}
	return Write{Key: w.Key, Value: strconv.AppendInt(nil, total, 10), Lease: prior.Lease, Expires: prior.Expires}, nil
}

// AddedToNothing is AddedTo for a key that has no value.
func (w Write) AddedToNothing() Write {
	return Write{Key: w.Key, Value: strconv.AppendInt(nil, *w.Add, 10)}
}

func sum(key []byte, a, b int64) (int64, error) {
	if b > 0 && a > math.MaxInt64-b || b < 0 && a < math.MinInt64-b {
		return 0, fmt.Errorf("add %d to %d in %.80q: %w", b, a, keyspace.User(key), ErrOverflow)
	}
	return a + b, nil
}

// Add adds n to a key, after the transaction's earlier writes of it. now is the transaction's snapshot. The buffer keeps key.
func (b *Buffer) Add(key []byte, n int64, now hlc.Timestamp) (err error) {
	w := Write{Key: key, Add: &n}
	switch earlier, written := b.Written(key); {
	case !written:
	case earlier.Add != nil:
		n, err = sum(key, *earlier.Add, n)
	default:
		w, err = w.AddedTo(earlier.Uncommitted(Head{}), now)
		w.TTL = earlier.TTL
	}
	if err != nil {
		return err
	}
	b.hasAdds = true
	return b.Write(w)
}

// AddsIn returns the writes in a query's span that are still an Add. The caller turns each into a put before it reads the key.
func (b *Buffer) AddsIn(q Query) (adds []Write) {
	if !b.hasAdds {
		return nil
	}
	for _, w := range b.writesIn(q) {
		if w.Add != nil {
			adds = append(adds, w)
		}
	}
	return adds
}
