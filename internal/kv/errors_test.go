package kv_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
)

func TestWhatEachLoopRetries(t *testing.T) {
	predicates := map[string]func(error) bool{
		"LostConflict": kv.LostConflict, "GaveWay": kv.GaveWay, "Interrupted": kv.Interrupted,
		"CoordinatorReplaced": kv.CoordinatorReplaced, "WriterGone": kv.WriterGone, "CommitMissedWriter": kv.CommitMissedWriter,
	}
	unknown := func(cause error) error { return &kernel.UnknownError{Cause: cause} }
	for _, c := range []struct {
		name  string
		err   error
		holds []string
	}{
		{"success", nil, nil},
		{"a conflict", kernel.RolledBack(kv.ErrConflict), []string{"LostConflict"}},
		{"a conflict with no verdict", kv.ErrConflict, nil},
		{"a lock in another process", kernel.RolledBack(kv.ErrBusy), []string{"GaveWay"}},
		{"a lock in this process", kernel.RolledBack(new(kv.BusyError)), []string{"GaveWay"}},
		{"an abort by recovery", kernel.RolledBack(kv.ErrAborted), []string{"Interrupted"}},
		{"a split", kernel.RolledBack(kv.ErrRerouted), []string{"Interrupted"}},
		{"a failover", kernel.RolledBack(kv.ErrStopped), []string{"Interrupted", "WriterGone"}},
		{"a guard", kernel.RolledBack(kv.ErrGuarded), []string{"CoordinatorReplaced"}},
		{"a snapshot that is too old", kernel.RolledBack(kv.ErrTooOld), nil},
		{"a caller that has gone", kernel.RolledBack(context.Canceled), nil},
		{"an unknown outcome, whatever its cause", unknown(errors.Join(kv.ErrConflict, kv.ErrBusy, kv.ErrAborted, kv.ErrRerouted, kv.ErrGuarded)), nil},
		{"a writer that does not answer", kv.ErrMissed, []string{"WriterGone", "CommitMissedWriter"}},
		{"a writer that stopped before it logged", kv.NotLogged(kv.ErrStopped), []string{"WriterGone", "CommitMissedWriter"}},
		{"a writer that stopped while it logged", kv.ErrStopped, []string{"WriterGone"}},
		{"a refusal that logged nothing", kv.NotLogged(kv.ErrTooOld), nil},
	} {
		var holds []string
		for name, predicate := range predicates {
			if predicate(c.err) {
				holds = append(holds, name)
			}
		}
		assert.ElementsMatch(t, c.holds, holds, c.name)
	}
}
