package wire

import (
	"fmt"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// maxPage bounds the keys that one request looks at.
const maxPage = 10_000

// Timestamp brings a number into the range of timestamps.
func Timestamp(t int64) hlc.Timestamp { return min(max(hlc.Timestamp(t), 0), hlc.Max) }

// FromSpan encodes a span.
func FromSpan(s span.Span) *pb.Span {
	if s.IsPoint() {
		return &pb.Span{Start: s.Start, Point: true}
	}
	return &pb.Span{Start: s.Start, End: s.End}
}

// ToSpan refuses a span that is empty.
func ToSpan(m *pb.Span) (span.Span, error) {
	s := span.Span{Start: m.GetStart(), End: m.GetEnd()}
	if m.GetPoint() {
		s = span.Point(s.Start)
	}
	if s.Empty() {
		return s, fmt.Errorf("%w: a range ends before it starts", ErrMalformed)
	}
	return s, nil
}

// FromQuery encodes a request for a page.
func FromQuery(q kv.Query, at hlc.Timestamp) *pb.Scan {
	return &pb.Scan{
		Span: FromSpan(q.Span), At: int64(at), Reverse: q.Reverse, KeysOnly: q.KeysOnly, CountOnly: q.CountOnly, Limit: uint32(min(q.Limit, maxPage)),
	}
}

// ToQuery decodes a request for a page of a span that has been decoded.
func ToQuery(m *pb.Scan, s span.Span) kv.Query {
	return kv.Query{Span: s, Reverse: m.GetReverse(), KeysOnly: m.GetKeysOnly(), CountOnly: m.GetCountOnly(), Limit: int(min(m.GetLimit(), maxPage))}
}

func fromItems(items ...kv.Item) *pb.Reply {
	reply := &pb.Reply{Items: make([]*pb.Item, len(items))}
	for i, item := range items {
		reply.Items[i] = &pb.Item{
			Key: item.Key, Value: item.Value, Lease: item.Lease,
			Revision: int64(item.Revision), Created: int64(item.Created), Count: item.Count, Expires: int64(item.Expires),
		}
	}
	return reply
}

func toItems(reply *pb.Reply) []kv.Item {
	items := make([]kv.Item, len(reply.GetItems()))
	for i, m := range reply.GetItems() {
		items[i] = kv.Item{Key: m.GetKey(), Value: m.GetValue(), Lease: m.GetLease(), Head: kv.Head{
			Revision: Timestamp(m.GetRevision()), Created: Timestamp(m.GetCreated()), Count: m.GetCount(), Size: int64(len(m.GetValue())),
			Expires: Timestamp(m.GetExpires()),
		}}
	}
	return items
}

// Each From below makes a reply of a call's results, and its To gives them back.

// FromItem is for a Get.
func FromItem(item kv.Item, err error) (*pb.Reply, error) { return fromItems(item), err }

// ToItem is for a Get.
func ToItem(reply *pb.Reply, err error) (kv.Item, error) {
	if items := toItems(reply); len(items) > 0 {
		return items[0], err
	}
	return kv.Item{}, err
}

// FromSpeculative is for a speculative Get.
func FromSpeculative(item kv.Item, source kv.Source, err error) (*pb.Reply, error) {
	reply := fromItems(item)
	reply.Source = FromSource(source)
	return reply, err
}

// ToSpeculative is for a speculative Get. A node that has answered it as a plain one gives the zero Source.
func ToSpeculative(reply *pb.Reply, err error) (kv.Item, kv.Source, error) {
	item, err := ToItem(reply, err)
	return item, ToSource(reply.GetSource()), err
}

// FromSource encodes a source.
func FromSource(s kv.Source) *pb.Source {
	return &pb.Source{Key: s.Key, Cell: s.Cell, Epoch: s.Epoch, Pending: int64(s.Pending)}
}

// ToSource decodes one.
func ToSource(m *pb.Source) kv.Source {
	return kv.Source{Key: m.GetKey(), Cell: m.GetCell(), Epoch: m.GetEpoch(), Pending: Timestamp(m.GetPending())}
}

// FromDurable is for the check of a source.
func FromDurable(durable bool, err error) (*pb.Reply, error) { return &pb.Reply{Durable: durable}, err }

// FromPage is for a Scan.
func FromPage(page kv.Page, err error) (*pb.Reply, error) {
	reply := fromItems(page.Items...)
	reply.Count = page.Count
	if page.Rest != nil {
		reply.Rest = FromSpan(*page.Rest)
	}
	return reply, err
}

// ToPage is for a Scan.
func ToPage(reply *pb.Reply, err error) (kv.Page, error) {
	page := kv.Page{Items: toItems(reply), Count: reply.GetCount()}
	if err == nil && reply.GetRest() != nil {
		page.Rest = new(span.Span)
		*page.Rest, err = ToSpan(reply.GetRest())
	}
	return page, err
}

// FromHistory is for a page of a watch.
func FromHistory(h kv.History, err error) (*pb.Reply, error) {
	reply := fromItems(h.Writes...)
	reply.Revision, reply.CrossesGap = int64(h.Through), h.CrossesGap
	return reply, err
}

// ToHistory is for a page of a watch.
func ToHistory(reply *pb.Reply, err error) (kv.History, error) {
	return kv.History{Writes: toItems(reply), Through: Timestamp(reply.GetRevision()), CrossesGap: reply.GetCrossesGap()}, err
}

// FromRevision is for a call that returns a timestamp.
func FromRevision(t hlc.Timestamp, err error) (*pb.Reply, error) {
	return &pb.Reply{Revision: int64(t)}, err
}

// ToRevision is for a call that returns a timestamp.
func ToRevision(reply *pb.Reply, err error) (hlc.Timestamp, error) {
	return Timestamp(reply.GetRevision()), err
}
