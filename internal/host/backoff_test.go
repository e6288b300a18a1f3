package host

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/kv"
)

func TestPausesGrowUntilAFenceOrALongService(t *testing.T) {
	p := newPacer(5 * time.Second)
	for _, want := range []time.Duration{2, 4, 8, 16, 32, 60, 60} {
		require.Equal(t, want*time.Second, p.after(io.EOF, time.Second))
	}
	require.Equal(t, 5*time.Second, p.after(kv.ErrFenced, time.Second))
	require.Equal(t, 2*time.Second, p.after(io.EOF, time.Second))
	require.Equal(t, 4*time.Second, p.after(io.EOF, time.Second))
	require.Equal(t, 2*time.Second, p.after(io.EOF, time.Hour))
}
