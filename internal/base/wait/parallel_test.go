package wait_test

import (
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/wait"
)

func TestParallelCallsThatWaitHaveAllTheWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, calls := time.Now(), make([]int, 25)
		require.NoError(t, wait.Parallel(len(calls), 10, func(i int) error {
			calls[i]++
			time.Sleep(time.Second)
			return nil
		}))
		require.Equal(t, slices.Repeat([]int{1}, len(calls)), calls)
		require.Equal(t, 3*time.Second, time.Since(start))

		start = time.Now()
		require.ErrorIs(t, wait.Parallel(1000, 10, func(i int) error {
			if i == 5 {
				return io.EOF
			}
			time.Sleep(time.Second)
			return nil
		}), io.EOF)
		require.Equal(t, time.Second, time.Since(start))
	})
}
