package tables

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/hlc"
)

func FuzzCheckpoint(f *testing.F) {
	f.Add((&Checkpoint{
		files:   map[string][]byte{"MANIFEST-000001": []byte("m")},
		tables:  map[string]*object{"000002.sst": describe("cell/1/tables/t", make([]byte, chunkSize+1))},
		retired: map[string]hlc.Timestamp{"cell/1/tables/old": 7},
	}).encode())
	f.Fuzz(func(t *testing.T, payload []byte) {
		c, err := decodeCheckpoint(payload)
		if err != nil {
			return
		}
		again, err := decodeCheckpoint(c.encode())
		require.NoError(t, err)
		require.Equal(t, c, again)
		for _, o := range c.tables {
			require.Zero(t, o.chunkAt(0))
			require.Equal(t, len(o.sums)-1, o.chunkAt(o.size-1))
		}
	})
}
