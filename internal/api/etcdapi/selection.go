package etcdapi

import (
	"bytes"
	"cmp"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kv"
)

// A selection gathers what a Range asks for.
type selection struct {
	*pb.RangeRequest
	// own is about what the transaction's own revision will be.
	own hlc.Timestamp
	tx  *tx
	// reverse is set if keys are added from the last to the first.
	reverse bool
	items   []kv.Item
	size    int
	count   int64
}

func (s *selection) filtered() bool {
	return s.GetMinModRevision() != 0 || s.GetMaxModRevision() != 0 || s.GetMinCreateRevision() != 0 || s.GetMaxCreateRevision() != 0
}

// firstKeys reports whether the answer is among the first keys. With no sort order, etcd sorts only those.
func (s *selection) firstKeys() bool {
	return !s.filtered() && (s.GetSortOrder() == pb.RangeRequest_NONE ||
		s.GetSortOrder() == pb.RangeRequest_ASCEND && s.GetSortTarget() == pb.RangeRequest_KEY)
}

// lastKeys reports whether the answer is the last keys, from the end.
func (s *selection) lastKeys() bool {
	return !s.filtered() && s.GetSortOrder() == pb.RangeRequest_DESCEND && s.GetSortTarget() == pb.RangeRequest_KEY && s.GetLimit() > 0
}

// inOrder reports whether keys are added in the order of the answer.
func (s *selection) inOrder() bool { return s.reverse || s.firstKeys() }

func (s *selection) full() bool {
	return s.GetCountOnly() || s.inOrder() && s.GetLimit() > 0 && int64(len(s.items)) > s.GetLimit()
}

// maxWinners is the most values that are fetched one by one.
const maxWinners = 16

// picksFew reports whether the answer is a few of all the keys, and their values play no part in the choice.
func (s *selection) picksFew() bool {
	return s.needsValues() && !s.inOrder() && s.GetSortTarget() != pb.RangeRequest_VALUE && s.GetLimit() > 0 && s.GetLimit() <= maxWinners
}

func (s *selection) needsValues() bool {
	return !s.GetCountOnly() && (!s.GetKeysOnly() || s.GetSortTarget() == pb.RangeRequest_VALUE)
}

func (s *selection) within(revision hlc.Timestamp, least, most int64) bool {
	if revision == kv.Uncommitted {
		revision = s.own
	}
	return int64(revision) >= least && (most == 0 || int64(revision) <= most)
}

func (s *selection) add(item kv.Item) error {
	s.count++
	if s.full() || !s.within(item.Revision, s.GetMinModRevision(), s.GetMaxModRevision()) ||
		!s.within(item.Created, s.GetMinCreateRevision(), s.GetMaxCreateRevision()) {
		return nil
	}
	if !s.needsValues() {
		item.Value, item.Lease = nil, 0
	}
	s.items, s.size = append(s.items, item), s.size+itemSize(item)
	if limit := s.GetLimit(); limit > 0 && int64(len(s.items))/2 > limit {
		s.sort()
		s.items, s.size = s.items[:limit+1], 0
		for _, kept := range s.items {
			s.size += itemSize(kept)
		}
	}
	if s.size > 2*maxResponse {
		return errResponseTooLarge
	}
	return s.tx.makeRoom(s.tx.returned + s.size)
}

func (s *selection) sort() {
	slices.SortStableFunc(s.items, func(a, b kv.Item) int {
		if s.GetSortOrder() == pb.RangeRequest_DESCEND {
			a, b = b, a
		}
		switch s.GetSortTarget() {
		case pb.RangeRequest_VERSION:
			return cmp.Compare(a.Count, b.Count)
		case pb.RangeRequest_CREATE:
			return cmp.Compare(a.Created, b.Created)
		case pb.RangeRequest_MOD:
			return cmp.Compare(a.Revision, b.Revision)
		case pb.RangeRequest_VALUE:
			return bytes.Compare(a.Value, b.Value)
		default:
			return bytes.Compare(a.Key, b.Key)
		}
	})
}
