package authority

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/hlc"
)

func TestAWindowIncludesItsCeilingAndNotItsEnd(t *testing.T) {
	w := Window{Until: time.Second, Ceiling: 100}
	require.True(t, w.Covers(100, time.Second-1))
	require.False(t, w.Covers(101, 0))
	require.False(t, w.Covers(1, time.Second))
	require.False(t, Window{}.Covers(0, 0))
}

type answer struct{ err error }

func (a answer) Check(hlc.Timestamp) error { return a.err }

func TestTheFirstRefusalIsTheAnswerOfAll(t *testing.T) {
	lost := errors.New("lost")
	lapsed := fmt.Errorf("grants: %w", LapseError("lapsed"))
	require.NoError(t, All{answer{}, answer{}}.Check(1))
	require.True(t, IsLapse(All{answer{}, answer{lapsed}}.Check(1)))

	err := All{answer{}, answer{lost}, answer{lapsed}}.Check(1)
	require.ErrorIs(t, err, lost)
	require.False(t, IsLapse(err))
}
