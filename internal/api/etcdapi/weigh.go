package etcdapi

import (
	"iter"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/picketdb/picket/internal/kv"
)

// The numbers of the fields that bear on a Txn's size.
const (
	txnCompare, txnSuccess, txnFailure = 1, 2, 3
	opPut, opTxn                       = 2, 4
	putKey, putValue, putLease         = 1, 2, 3
)

// weighFrom is below the length of any encoded Txn that is too large: an entry takes two bytes at least.
const weighFrom = 2 * kv.MaxTxEntries

// checkEncodedTxn refuses one that is too large before it is decoded, which takes ten times its bytes, and before
// it is searched for duplicates, which takes seconds: see TestATxnThatIsTooLargeIsRefusedBeforeItIsDecoded.
func checkEncodedTxn(data mem.BufferSlice) error {
	if data.Len() < weighFrom {
		return nil
	}
	return kv.CheckTxSize(weighTxn(data.Materialize(), 1))
}

// weighTxn returns the least that a Txn counts for, with the larger of its branches. What is malformed or too deep, it leaves to later checks.
func weighTxn(txn []byte, depth int) int {
	if depth > maxNesting {
		return 0
	}
	var compares, success, failure int
	for number, value := range fields(txn) {
		switch number {
		case txnCompare:
			compares += kv.EntrySize(0)
		case txnSuccess:
			success += weighOp(value, depth)
		case txnFailure:
			failure += weighOp(value, depth)
		}
	}
	return compares + max(success, failure)
}

func weighOp(op []byte, depth int) (size int) {
	for number, value := range fields(op) {
		switch number {
		case opPut:
			size = weighPut(value)
		case opTxn:
			size = weighTxn(value, depth+1)
		}
	}
	return kv.EntrySize(size)
}

func weighPut(put []byte) int {
	var bytes, attachment int
	for number, value := range fields(put) {
		switch number {
		case putKey, putValue:
			bytes += len(value)
		case putLease:
			attachment = kv.EntrySize(0)
		}
	}
	return kv.EntrySize(bytes) + attachment
}

// fields yields those of a message, up to the first that is malformed. Only a string or a message comes with its value.
func fields(message []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for len(message) > 0 {
			number, kind, size := protowire.ConsumeField(message)
			if size < 0 {
				return
			}
			var value []byte
			if kind == protowire.BytesType {
				_, _, tag := protowire.ConsumeTag(message)
				value, _ = protowire.ConsumeBytes(message[tag:])
			}
			if !yield(int(number), value) {
				return
			}
			message = message[size:]
		}
	}
}
