package wire

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

func TestAnErrorKeepsWhatItIsExceptThatNothingWasLogged(t *testing.T) {
	err := Err(Failure(kv.NotLogged(kernel.RolledBack(fmt.Errorf("%w on \xff", kv.ErrConflict)))))
	require.EqualError(t, err, "transaction rolled back: conflict with another transaction on ?")
	require.ErrorIs(t, err, kernel.ErrRolledBack)
	require.ErrorIs(t, err, kv.ErrConflict)
	require.NotErrorIs(t, err, kv.ErrNotLogged)
	require.NotErrorIs(t, err, kv.ErrBusy)
}

func TestARequestThatWouldSwellIsRefusedBeforeItIsDecoded(t *testing.T) {
	emptyWrite := protowire.AppendBytes(protowire.AppendTag(nil, 5, protowire.BytesType), nil)
	commit := protowire.AppendBytes(protowire.AppendTag(nil, 7, protowire.BytesType), bytes.Repeat(emptyWrite, maxListed+1))
	_, err := decodeRequest(commit)
	require.ErrorIs(t, err, kv.ErrTooLarge)

	_, err = decodeRequest(commit[:100])
	require.ErrorIs(t, err, ErrMalformed)
}

func TestWorkThatACellCouldNotTakeIsRefused(t *testing.T) {
	for want, work := range map[string]*pb.Work{
		"not in order":          {Writes: []*pb.Write{{Key: []byte("a")}, {Key: []byte("a")}}},
		"the key is empty":      {Writes: []*pb.Write{{}}},
		"the limit is 8 MiB":    {Writes: []*pb.Write{{Key: []byte("a"), Value: make([]byte, kv.MaxValueSize+1)}}},
		"ends before it starts": {Reads: []*pb.Span{{Start: []byte("b"), End: []byte("a")}}},
		"no transaction's id":   {Id: &pb.ID{Minted: -1}},
	} {
		_, err := ToWork(work)
		require.ErrorContains(t, err, want)
	}
}
