package replica

import (
	"errors"
	"fmt"
	"math"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/invariant"
	"github.com/picketdb/picket/internal/storage/wal"
)

// A share is what a replica keeps of one cell. As a change to that, it is also the file's one kind of record.
type share struct {
	view   wal.ViewID
	sealed bool
	// The bucket has the log up to stored, and batches go on from there.
	stored  hlc.Timestamp
	batches tail
}

var errSealed, errGap = errors.New("the view is sealed"), errors.New("a batch is missing")

// take applies a change, or refuses it and stays as it is. Taking one twice changes nothing.
func (s *share) take(change share) error {
	next := *s
	switch order := change.view.Compare(s.view); {
	case order > 0:
		next = share{view: change.view}
	case order < 0:
		return fmt.Errorf("view %s has followed %s", s.view, change.view)
	case s.sealed && !change.sealed:
		return errSealed
	}
	next.sealed = change.sealed
	next.stored = max(next.stored, change.stored)
	end := max(next.stored, next.batches.last())
	fresh := change.batches.above(end)
	for _, b := range fresh {
		if b.Previous != end || b.Last <= end {
			return errGap
		}
		end = b.Last
	}
	next.batches.trim(next.stored)
	next.batches = append(next.batches, fresh...)
	if invariant.Enabled {
		next.batches.checkFollows(next.stored)
	}
	*s = next
	return nil
}

// end drops the batches of a view that is over.
func (s *share) end() {
	*s = share{view: s.view, sealed: true, stored: max(s.stored, s.batches.last())}
}

func (s *share) encode(e *codec.Encoder, cell uint64) {
	e.Uint(cell)
	e.Uint(s.view.Epoch)
	e.Uint(s.view.Number)
	if s.sealed {
		e.Uint(1)
	} else {
		e.Uint(0)
	}
	e.Int(int64(s.stored))
	e.Count(len(s.batches))
	for _, b := range s.batches {
		e.Int(int64(b.Previous))
		e.Int(int64(b.Last))
		e.Bytes(b.Records)
	}
}

func decodeShare(d *codec.Decoder) (cell uint64, s share) {
	cell, s.view = d.Uint(math.MaxUint64), wal.ViewID{Epoch: d.Uint(math.MaxUint64), Number: d.Uint(math.MaxUint64)}
	s.sealed, s.stored = d.Uint(1) == 1, hlc.Timestamp(d.Int())
	s.batches = codec.List(d, func(d *codec.Decoder) Batch { return Batch{hlc.Timestamp(d.Int()), hlc.Timestamp(d.Int()), d.Bytes()} })
	return cell, s
}
