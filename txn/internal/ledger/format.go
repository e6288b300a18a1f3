package ledger

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/kernel"
)

// A file is a header and then records. It is written whole and renamed into
// place, and then grows by groups of records, each synced before the next is written.
//
//	header  length (4), then a frame: domain, guard, names, salt, the number of records written with it
//	record  minted (8), epoch (4), participants (4), place in its group (3), outcome (1), CRC-32C (4)
const (
	recordSize = 24
	summed     = recordSize - 4
	headerKey  = "decision log"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A layout is what it takes to add records to a file.
type layout struct {
	// The checksum starts from the salt and the record's index, so one from another file or place fails it.
	salt  uint32
	count int
}

func (l layout) checksum(index int, data []byte) uint32 {
	return crc32.Update(l.salt+uint32(index), castagnoli, data[:summed])
}

func (l *layout) appendGroup(out []byte, group []record) []byte {
	for place, r := range group {
		start := len(out)
		out = binary.BigEndian.AppendUint64(out, uint64(r.mark.Minted))
		out = binary.BigEndian.AppendUint32(out, r.mark.Epoch)
		out = binary.BigEndian.AppendUint32(out, r.participants)
		out = binary.BigEndian.AppendUint32(out, uint32(place)<<8|uint32(r.outcome))
		out = binary.BigEndian.AppendUint32(out, l.checksum(l.count, out[start:]))
		l.count++
	}
	return out
}

// readRecord also returns the index at which the record's group starts.
func (l layout) readRecord(index int, data []byte) (r record, group int, ok bool) {
	tail := binary.BigEndian.Uint32(data[16:])
	r = record{
		mark:         Mark{Minted: int64(binary.BigEndian.Uint64(data)), Epoch: binary.BigEndian.Uint32(data[8:])},
		participants: binary.BigEndian.Uint32(data[12:]),
		outcome:      kernel.Outcome(tail),
	}
	known := r.outcome == kernel.Committed || r.outcome == kernel.Aborted
	return r, index - int(tail>>8), known && binary.BigEndian.Uint32(data[summed:]) == l.checksum(index, data)
}

func encodeFile(t *table) ([]byte, layout) {
	l := layout{salt: rand.Uint32()}
	var e codec.Encoder
	for _, number := range []uint32{t.domain, t.guard.Epoch, t.guard.Horizon.Epoch, l.salt} {
		e.Uint(uint64(number))
	}
	e.Int(t.guard.Horizon.Minted)
	e.Int(int64(t.records.Len()))
	for _, name := range t.names {
		e.Text(name)
	}
	header := codec.Frame(headerKey, e)
	out := append(binary.BigEndian.AppendUint32(nil, uint32(len(header))), header...)
	return l.appendGroup(out, t.records.Items()), l
}

func decodeFile(data []byte) (table, error) {
	if len(data) < 4 || int64(binary.BigEndian.Uint32(data)) > int64(len(data)-4) {
		return table{}, errors.New("it has no whole header, and may not be a decision log")
	}
	end := 4 + int(binary.BigEndian.Uint32(data))
	header, err := codec.Unframe(headerKey, data[4:end])
	if errors.Is(err, codec.ErrDamaged) {
		return table{}, errors.New("its header is damaged, or it is not a decision log")
	} else if err != nil {
		return table{}, err
	}
	d := codec.NewDecoder(header)
	number := func() uint32 { return uint32(d.Uint(math.MaxUint32)) }
	t := newTable(number())
	t.guard.Epoch, t.guard.Horizon.Epoch = number(), number()
	l := layout{salt: number()}
	t.guard.Horizon.Minted, l.count = d.Int(), int(d.Uint(math.MaxInt32))
	for i := range t.names {
		t.names[i] = d.Text()
	}
	if err := d.Finish(); err != nil {
		return table{}, fmt.Errorf("its header is damaged: %w", err)
	}
	if bad, damaged := l.readRecords(&t, data[end:]); damaged {
		return table{}, fmt.Errorf("record %d, at byte %d, is damaged or missing, and was durable once", bad, end+bad*recordSize)
	}
	return t, nil
}

// readRecords returns the first bad record. A crash can tear only the last
// group, in any order, so that is damage if it came with the header or a later group follows.
func (l layout) readRecords(t *table, data []byte) (bad int, damaged bool) {
	count := len(data) / recordSize
	bad, synced := count, l.count
	for i := range count {
		if r, group, ok := l.readRecord(i, data[i*recordSize:]); ok {
			t.records.Load(r)
			synced = max(synced, group)
		} else {
			bad = min(bad, i)
		}
	}
	return bad, bad < synced
}
