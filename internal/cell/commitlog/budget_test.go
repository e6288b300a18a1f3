package commitlog

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func TestLogsShareOneBudget(t *testing.T) {
	inWorld(t, nil, func(t *testing.T, w *world) {
		budget := w.env.Budget
		full := func() <-chan struct{} {
			w.mu.Lock()
			defer w.mu.Unlock()
			return w.FullLocked()
		}
		budget.take(int(budget.limit) - 1) // by other logs
		require.Nil(t, full())
		w.send("a")
		room := full()
		require.NotNil(t, room)
		w.answer(0, nil)
		<-room
		require.Nil(t, full())

		// A log that stops gives back what it has not stored.
		w.send("b")
		w.answer(1, errors.New("it has failed"))
		synctest.Wait()
		require.Equal(t, budget.limit-1, budget.used.Load())
	})
}
