package bucket

import (
	"context"
	"errors"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
)

// Text is a decoded text object.
type Text[T any] struct {
	Value    T
	Version  Version
	Modified time.Time
}

// ReadText reads and verifies a text object, or returns ErrNotFound.
func ReadText[T any](ctx context.Context, c Client, key string) (Text[T], error) {
	object, err := c.Get(ctx, key)
	if err != nil {
		return Text[T]{}, err
	}
	value, err := codec.UnmarshalText[T](key, object.Body)
	return Text[T]{value, object.Version, object.Modified}, err
}

// RequireText is ReadText for an object whose absence is damage.
func RequireText[T any](ctx context.Context, c Client, key string) (Text[T], error) {
	text, err := ReadText[T](ctx, c, key)
	if errors.Is(err, ErrNotFound) {
		err = codec.Missing(key)
	}
	return text, err
}

// SwapText is Client.Swap for a text object.
func SwapText[T any](ctx context.Context, c Client, key string, value T, old Version) (Version, error) {
	body, err := codec.MarshalText(key, value)
	if err != nil {
		return Absent, err
	}
	return c.Swap(ctx, key, body, old)
}

// CreateText writes a text object unless there is one.
func CreateText[T any](ctx context.Context, c Client, key string, value T) error {
	_, err := SwapText(ctx, c, key, value, Absent)
	if errors.Is(err, ErrSuperseded) {
		return nil
	}
	return err
}

// swapTries bounds a read-compare-write that keeps losing to other writers.
const swapTries = 16

// UpdateText reads a text object with read, passes it to change, and swaps in the
// result. It starts over when another writer comes between.
func UpdateText[T any](ctx context.Context, c Client, key string,
	read func(context.Context, Client, string) (Text[T], error), change func(Text[T]) (T, error),
) (next Text[T], err error) {
	for range swapTries {
		var current Text[T]
		if current, err = read(ctx, c, key); err != nil {
			break
		}
		if next.Value, err = change(current); err != nil {
			break
		}
		next.Version, err = SwapText(ctx, c, key, next.Value, current.Version)
		if !errors.Is(err, ErrSuperseded) {
			break
		}
	}
	return next, err
}
