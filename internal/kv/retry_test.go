package kv_test

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
)

func TestHowOftenACommitIsSent(t *testing.T) {
	times := func(n int, cause error) []error { return slices.Repeat([]error{kernel.RolledBack(cause)}, n) }
	for _, c := range []struct {
		name     string
		failures []error // the attempt after them succeeds
		attempts int
		want     error
	}{
		{"a conflict is the caller's", times(1, kv.ErrConflict), 1, kv.ErrConflict},
		{"an unknown outcome is final", []error{&kernel.UnknownError{Cause: kv.ErrStopped}}, 1, kernel.ErrUnknown},
		{"giving way has no bound", times(50, kv.ErrBusy), 51, nil},
		{"four interruptions are hidden", times(4, kv.ErrAborted), 5, nil},
		{"the fifth is not", times(5, kv.ErrStopped), 5, kv.ErrStopped},
	} {
		synctest.Test(t, func(t *testing.T) {
			attempts := 0
			_, err := kv.RetryCommit(t.Context(), func() (hlc.Timestamp, error) {
				attempts++
				if attempts <= len(c.failures) {
					return 0, c.failures[attempts-1]
				}
				return 1, nil
			})
			assert.Equal(t, c.attempts, attempts, c.name)
			assert.ErrorIs(t, err, c.want, c.name)
		})
	}
}
