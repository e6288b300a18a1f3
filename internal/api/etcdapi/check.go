package etcdapi

import (
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

const maxNesting = 32

var (
	errTooDeep        = status.Errorf(codes.InvalidArgument, "picket: a Txn is nested deeper than the limit of %d", maxNesting)
	errUnknownCompare = status.Error(codes.InvalidArgument, "picket: a compare has an unknown target or result")
)

func known[E ~int32](names map[int32]string, value E) bool { return names[int32(value)] != "" }

// checkForm refuses a request of the KV service that is malformed.
func checkForm(request any) error {
	switch r := request.(type) {
	case *pb.RangeRequest:
		return checkRange(r)
	case *pb.PutRequest:
		return checkPut(r)
	case *pb.DeleteRangeRequest:
		return checkDelete(r)
	case *pb.TxnRequest:
		return checkTxn(r)
	}
	return nil
}

func checkDelete(r *pb.DeleteRangeRequest) error {
	if len(r.GetKey()) == 0 {
		return rpctypes.ErrGRPCEmptyKey
	}
	return nil
}

func checkRange(r *pb.RangeRequest) error {
	switch {
	case len(r.GetKey()) == 0:
		return rpctypes.ErrGRPCEmptyKey
	case !known(pb.RangeRequest_SortOrder_name, r.GetSortOrder()) || !known(pb.RangeRequest_SortTarget_name, r.GetSortTarget()):
		return rpctypes.ErrGRPCInvalidSortOption
	}
	return nil
}

func checkPut(r *pb.PutRequest) error {
	switch {
	case len(r.GetKey()) == 0:
		return rpctypes.ErrGRPCEmptyKey
	case r.GetIgnoreValue() && len(r.GetValue()) > 0:
		return rpctypes.ErrGRPCValueProvided
	case r.GetIgnoreLease() && r.GetLease() != 0:
		return rpctypes.ErrGRPCLeaseProvided
	}
	return kv.CheckWrite(r.GetKey(), r.GetValue())
}

func checkTxn(r *pb.TxnRequest) error {
	if err := checkParts(r, 1); err != nil {
		return err
	}
	_, err := footprintOf(r)
	return err
}

func checkParts(r *pb.TxnRequest, depth int) (err error) {
	if depth > maxNesting {
		return errTooDeep
	}
	for _, c := range r.GetCompare() {
		if len(c.GetKey()) == 0 {
			return rpctypes.ErrGRPCEmptyKey
		} else if !known(pb.Compare_CompareTarget_name, c.GetTarget()) || !known(pb.Compare_CompareResult_name, c.GetResult()) {
			return errUnknownCompare
		}
	}
	for _, op := range slices.Concat(r.GetSuccess(), r.GetFailure()) {
		switch op := op.GetRequest().(type) {
		case *pb.RequestOp_RequestRange:
			err = checkRange(op.RequestRange)
		case *pb.RequestOp_RequestPut:
			err = checkPut(op.RequestPut)
		case *pb.RequestOp_RequestDeleteRange:
			err = checkDelete(op.RequestDeleteRange)
		case *pb.RequestOp_RequestTxn:
			err = checkParts(op.RequestTxn, depth+1)
		default:
			err = rpctypes.ErrGRPCKeyNotFound // as etcd has it
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A footprint is what an operation may put and delete, whichever branches it takes.
type footprint struct{ puts, deletes []span.Span }

// footprintOf refuses a Txn that could put a key twice, or both put and delete it.
func footprintOf(r *pb.TxnRequest) (all footprint, err error) {
	for _, branch := range [][]*pb.RequestOp{r.GetSuccess(), r.GetFailure()} {
		parts := make([]footprint, len(branch))
		for i, op := range branch {
			if put := op.GetRequestPut(); put != nil {
				parts[i].puts = []span.Span{keyspace.Range(put.GetKey(), nil)}
			} else if del := op.GetRequestDeleteRange(); del != nil {
				parts[i].deletes = span.NewSet(keyspace.Range(del.GetKey(), del.GetRangeEnd()))
			} else if inner := op.GetRequestTxn(); inner != nil {
				if parts[i], err = footprintOf(inner); err != nil {
					return all, err
				}
			}
		}
		f, err := combine(parts)
		if err != nil {
			return all, err
		}
		all = footprint{span.NewSet(append(all.puts, f.puts...)...), span.NewSet(append(all.deletes, f.deletes...)...)}
	}
	return all, nil
}

// combine goes by halves, so that a long Txn is not quadratic.
func combine(parts []footprint) (footprint, error) {
	if len(parts) == 0 {
		return footprint{}, nil
	} else if len(parts) == 1 {
		return parts[0], nil
	}
	a, err := combine(parts[:len(parts)/2])
	if err != nil {
		return a, err
	}
	b, err := combine(parts[len(parts)/2:])
	if err != nil {
		return b, err
	}
	if span.Set(a.puts).Overlaps(b.puts) || span.Set(a.puts).Overlaps(b.deletes) || span.Set(b.puts).Overlaps(a.deletes) {
		return a, rpctypes.ErrGRPCDuplicateKey
	}
	return footprint{span.NewSet(slices.Concat(a.puts, b.puts)...), span.NewSet(slices.Concat(a.deletes, b.deletes)...)}, nil
}
