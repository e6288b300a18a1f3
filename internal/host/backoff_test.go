package host

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/kv"
)

func TestTheGateBacksOffAndAFenceResetsIt(t *testing.T) {
	g := Gate{Heartbeat: 5 * time.Second}
	for _, want := range []time.Duration{2, 4, 8, 16, 32, 60, 60} {
		require.Equal(t, want*time.Second, g.After(io.EOF))
		g.Served(time.Second)
	}
	require.Equal(t, 5*time.Second, g.After(kv.ErrFenced))
	require.Equal(t, 2*time.Second, g.After(io.EOF))
	g.Served(time.Hour)
	require.Equal(t, 2*time.Second, g.After(io.EOF))
}
