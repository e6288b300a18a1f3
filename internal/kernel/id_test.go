package kernel_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/kernel"
)

var anID = kernel.ID{Domain: 1, Coordinator: "n1", Epoch: 7, Minted: 1 << 48, Home: "\x00\xff"}

func TestAMistypedIDIsRefused(t *testing.T) {
	text := anID.String()
	id, err := kernel.ParseID(text)
	require.NoError(t, err)
	require.Equal(t, anID, id)
	for i := range text {
		_, err := kernel.ParseID(text[:i] + string(text[i]^1) + text[i+1:])
		require.Error(t, err)
		_, err = kernel.ParseID(text[:i])
		require.Error(t, err)
	}
}

func FuzzParseID(f *testing.F) {
	f.Add(anID.String())
	f.Fuzz(func(t *testing.T, text string) {
		if id, err := kernel.ParseID(text); err == nil {
			require.Equal(t, text, id.String())
		}
	})
}
