// Package buckettest is the contract that every bucket driver must keep.
package buckettest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/bucket"
)

// Run tests a driver. Each call of open returns an empty bucket.
func Run(t *testing.T, open func(*testing.T) bucket.Bucket) {
	for name, test := range map[string]func(*testing.T, bucket.Bucket){
		"objects": objects, "ranges": ranges, "conditions": conditions, "listing": listing,
		"racing creates": racingCreates, "racing swaps": racingSwaps, "cancelling": cancelling,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

func put(t *testing.T, b bucket.Bucket, key, body string) bucket.Version {
	t.Helper()
	version, err := b.Put(t.Context(), key, []byte(body), bucket.Condition{})
	require.NoError(t, err)
	return version
}

func objects(t *testing.T, b bucket.Bucket) {
	_, err := b.Get(t.Context(), "a/b/c")
	require.ErrorIs(t, err, bucket.ErrNotFound)

	for _, body := range []string{"first", "", "\x00\xff"} {
		version := put(t, b, "a/b/c", body)
		object, err := b.Get(t.Context(), "a/b/c")
		require.NoError(t, err)
		require.Equal(t, body, string(object.Body))
		require.Equal(t, version, object.Version)
		require.NotZero(t, object.Modified)
	}
	for range 2 {
		require.NoError(t, b.Delete(t.Context(), "a/b/c"))
	}
	_, err = b.Get(t.Context(), "a/b/c")
	require.ErrorIs(t, err, bucket.ErrNotFound)
}

func ranges(t *testing.T, b bucket.Bucket) {
	put(t, b, "digits", "0123456789")
	for want, r := range map[string][2]int64{"0": {0, 1}, "345": {3, 3}, "89": {8, 100}, "": {10, 5}} {
		got, err := b.GetRange(t.Context(), "digits", r[0], r[1])
		require.NoError(t, err)
		require.Equal(t, want, string(got))
	}
	_, err := b.GetRange(t.Context(), "absent", 0, 1)
	require.ErrorIs(t, err, bucket.ErrNotFound)
}

func conditions(t *testing.T, b bucket.Bucket) {
	first, err := b.Put(t.Context(), "k", []byte("1"), bucket.If(bucket.Absent))
	require.NoError(t, err)
	_, err = b.Put(t.Context(), "k", []byte("2"), bucket.If(first))
	require.NoError(t, err)
	// One refusal must not spoil the request after it.
	for _, stale := range slices.Repeat([]bucket.Version{bucket.Absent, first}, 100) {
		_, err = b.Put(t.Context(), "k", []byte("3"), bucket.If(stale))
		require.ErrorIs(t, err, bucket.ErrCondition)
	}
	object, err := b.Get(t.Context(), "k")
	require.NoError(t, err)
	require.Equal(t, "2", string(object.Body))
	require.NoError(t, bucket.NewClient(b).Probe(t.Context()))
}

func listing(t *testing.T, b bucket.Bucket) {
	// A slash sorts between these neighbours, and the log needs more than one page.
	all := []string{"a-b", "a/b", "a/c/d", "a0"}
	for i := range 1010 {
		all = append(all, fmt.Sprintf("log/%d/%04d", i/600, i))
	}
	var group errgroup.Group
	group.SetLimit(16)
	for _, key := range all {
		group.Go(func() error { return bucket.NewClient(b).Put(t.Context(), key, []byte(key)) })
	}
	require.NoError(t, group.Wait())

	list := func(prefix, after string) (keys []string) {
		for entry, err := range bucket.NewClient(b).List(t.Context(), prefix, after) {
			require.NoError(t, err)
			require.EqualValues(t, len(entry.Key), entry.Size)
			keys = append(keys, entry.Key)
		}
		return keys
	}
	require.Equal(t, all, list("", ""))
	require.Equal(t, all[:4], list("a", ""))
	require.Equal(t, all[1:3], list("a/", ""))
	require.Equal(t, all[slices.Index(all, "log/0/0590"):], list("log/", "log/0/059"))
	require.Empty(t, list("absent/", ""))
}

const racers = 16

func racingCreates(t *testing.T, b bucket.Bucket) {
	for round := range 5 {
		var (
			group   errgroup.Group
			winners atomic.Int64
		)
		for racer := range racers {
			group.Go(func() error {
				_, err := bucket.NewClient(b).Swap(t.Context(), fmt.Sprint("slot/", round), fmt.Append(nil, racer), bucket.Absent)
				if err == nil {
					winners.Add(1)
				} else if !errors.Is(err, bucket.ErrSuperseded) {
					return err
				}
				return nil
			})
		}
		require.NoError(t, group.Wait())
		require.EqualValues(t, 1, winners.Load())
	}
}

// racingSwaps has each racer append its letter. A superseded swap may have landed, so each looks before it tries again.
func racingSwaps(t *testing.T, b bucket.Bucket) {
	c := bucket.NewClient(b)
	put(t, b, "letters", "")
	var group errgroup.Group
	for letter := range byte(racers) {
		group.Go(func() error {
			for range racers + 1 {
				object, err := c.Get(t.Context(), "letters")
				if err != nil || slices.Contains(object.Body, letter) {
					return err
				}
				if _, err = c.Swap(t.Context(), "letters", append(object.Body, letter), object.Version); !errors.Is(err, bucket.ErrSuperseded) {
					return err
				}
			}
			return errors.New("racer " + strconv.Itoa(int(letter)) + " lost more often than there are racers")
		})
	}
	require.NoError(t, group.Wait())
	object, err := c.Get(t.Context(), "letters")
	require.NoError(t, err)
	require.Len(t, object.Body, racers)
}

func cancelling(t *testing.T, b bucket.Bucket) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := b.Put(ctx, "k", nil, bucket.Condition{})
	require.ErrorIs(t, err, context.Canceled)
	_, err = b.Get(ctx, "k")
	require.ErrorIs(t, err, context.Canceled)
}
