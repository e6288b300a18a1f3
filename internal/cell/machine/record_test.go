package machine

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/mvcc"
)

func encodeAll(records []*Record) []byte {
	var e codec.Encoder
	for _, r := range records {
		r.Encode(&e)
	}
	return e
}

func FuzzRecords(f *testing.F) {
	id := kernel.ID{Domain: 1, Coordinator: "n1", Epoch: 2, Minted: 3, Home: "h"}
	changes := []mvcc.Change{
		{Write: kv.Write{Key: []byte("a"), Value: []byte("v"), Lease: 9}, Prior: kv.Head{Revision: 2, Created: 1, Count: 2, Size: 3}},
		{Write: kv.Write{Key: []byte("b"), Delete: true}},
	}
	records := []*Record{
		{kind: commitRecord, at: 5, id: id, changes: changes, participants: []string{"p"}},
		{kind: stageRecord, at: 6, id: id, changes: changes, reads: span.NewSet(span.Prefix([]byte("r"))), age: 4},
		{kind: applyRecord, at: 7, id: id, revision: 5},
		{kind: horizonRecord, at: 8, horizon: Horizon{1, 2}},
		{kind: abortRecord, id: id}, {kind: deliveredRecord, id: id}, {kind: guardRecord, id: id},
	}
	decoded, err := DecodeRecords(encodeAll(records))
	require.NoError(f, err)
	require.Equal(f, records, decoded)

	f.Add(encodeAll(records))
	f.Fuzz(func(t *testing.T, data []byte) {
		if records, err := DecodeRecords(data); err == nil {
			again, err := DecodeRecords(encodeAll(records))
			require.NoError(t, err)
			require.Equal(t, records, again)
		}
	})
}
