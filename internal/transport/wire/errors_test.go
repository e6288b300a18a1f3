package wire

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/transport/peer"
)

func TestARefusedCallHasNotArrivedButOneWhoseReplyWasDroppedHas(t *testing.T) {
	require.False(t, MayHaveArrived(peer.ErrRefused))
	require.True(t, MayHaveArrived(peer.ErrOverloaded))
}
