package service

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/authority"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kv"
)

type answer struct{ err error }

func (a *answer) Check(hlc.Timestamp) error { return a.err }

func TestALapseSuspendsTheServiceAndAnyOtherRefusalEndsIt(t *testing.T) {
	a := &answer{authority.LapseError("no grants")}
	s := Start(7, a, func() {})
	require.ErrorIs(t, s.Check(1), kv.ErrStopped)
	a.err = nil
	require.NoError(t, s.Check(1))

	a.err = errors.New("the lease was lost")
	require.ErrorIs(t, s.Check(1), a.err)
	a.err = nil
	s.Halt(ErrClosing)
	require.EqualError(t, s.Check(1), "cell 7 stopped: the lease was lost")
	require.False(t, s.Closing())
	require.NoError(t, s.IO().Err(), "requests in flight go on")
}
