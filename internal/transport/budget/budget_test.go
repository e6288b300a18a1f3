package budget

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// The times in these tests are virtual.
const large = 1 << 20

func await(ctx context.Context, b *Budget) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := b.Await(ctx, large)
		result <- err
	}()
	synctest.Wait()
	return result
}

func TestALargeRequestWaitsAWhileAndASmallOneNever(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, began := New(large), time.Now()
		first, err := b.Try(large)
		require.NoError(t, err)
		second, third := await(t.Context(), b), await(t.Context(), b)
		_, err = b.Await(t.Context(), Small)
		require.NoError(t, err)
		first.Release()
		require.NoError(t, <-second)
		require.Zero(t, time.Since(began))
		require.ErrorIs(t, <-third, ErrFull)
		require.Equal(t, patience, time.Since(began))
	})
}

func TestOnlySoManyRequestsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, began := New(large), time.Now()
		for range 1 + maxWaiting {
			await(t.Context(), b)
		}
		require.ErrorIs(t, <-await(t.Context(), b), ErrFull)
		require.Zero(t, time.Since(began))
	})
}

func TestSlowSendersKeepNoOneOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(large)
		stall := func() <-chan error {
			share, err := b.Await(t.Context(), large)
			require.NoError(t, err)
			result := make(chan error, 1)
			go func() {
				defer share.Release()
				_, err := Receive(share, func() (struct{}, error) { return <-t.Context().Done(), nil })
				result <- err
			}()
			return result
		}
		first, second := stall(), stall()
		require.NoError(t, <-await(t.Context(), b))
		require.ErrorIs(t, <-second, ErrFull, "the slow ones are bounded too")
		require.ErrorIs(t, <-first, ErrSlow)
	})
}
