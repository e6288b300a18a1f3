package outside

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strings"
	"time"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
)

// stageKind is that of Picket's own keys which hold the stages. Each ends in the name of its reservation.
const stageKind = 'p'

func namePrefix(participant string) string { return url.QueryEscape(participant) + "/" }

func nameOf(participant string, id kernel.ID) string { return namePrefix(participant) + id.String() }

// A Name says whose a stage is.
type Name struct {
	Participant string
	ID          kernel.ID
}

// ParseName reads the name of a reservation.
func ParseName(text string) (Name, error) {
	escaped, idText, _ := strings.Cut(text, "/")
	participant, participantErr := url.QueryUnescape(escaped)
	id, idErr := kernel.ParseID(idText)
	if err := errors.Join(participantErr, idErr); err != nil {
		return Name{}, fmt.Errorf("%w: the name of the stage %q: %w", codec.ErrDamaged, text, err)
	}
	return Name{participant, id}, nil
}

func keyOf(name string) []byte { return keyspace.Own(stageKind, []byte(name)) }

// A stage is the work that a confirm will commit, with what it has read.
type stage struct {
	reads   span.Set
	writes  []kv.Write
	appends kv.Appends
}

func (s stage) reservation(name string) *kv.Reservation {
	return &kv.Reservation{Name: name, Reads: s.reads, Writes: kv.Request{Writes: s.writes}.WrittenKeys(), Appends: s.appends.Keys()}
}

const putWrite, deleteWrite, addWrite = 'p', 'd', 'a'

func (s stage) encode() (e codec.Encoder) {
	kv.EncodeSpans(&e, s.reads)
	kv.EncodeAppends(&e, s.appends)
	e.Count(len(s.writes))
	for _, w := range s.writes {
		e.Bytes(w.Key)
		switch {
		case w.Delete:
			e.Byte(deleteWrite)
		case w.Add != nil:
			e.Byte(addWrite)
			e.Uint(uint64(*w.Add))
		default:
			e.Byte(putWrite)
			e.Bytes(w.Value)
			e.Uint(w.Lease)
			e.Int(int64(w.Expires))
			e.Int(int64(w.TTL))
		}
	}
	return e
}

func decodeStage(item kv.Item) (stage, error) {
	d := codec.NewDecoder(item.Value)
	s := stage{reads: kv.DecodeSpans(d), appends: kv.DecodeAppends(d), writes: codec.List(d, decodeWrite)}
	if err := d.Finish(); err != nil {
		return stage{}, fmt.Errorf("%w: the stage %s: %w", codec.ErrDamaged, item.Key[len(keyOf("")):], err)
	}
	return s, nil
}

func decodeWrite(d *codec.Decoder) kv.Write {
	w := kv.Write{Key: d.Bytes()}
	switch d.Byte() {
	case deleteWrite:
		w.Delete = true
	case addWrite:
		w.Add = new(int64(d.Uint(math.MaxUint64)))
	case putWrite:
		w.Value, w.Lease, w.Expires = d.Bytes(), d.Uint(math.MaxUint64), hlc.Timestamp(d.Uint(uint64(hlc.Max)))
		w.TTL = time.Duration(d.Int())
	default:
		d.Fail(errors.New("unknown kind of write"))
	}
	return w
}

// Reservations returns those of all the stages in a snapshot.
func Reservations(ctx context.Context, snapshot kv.Snapshot) (all []*kv.Reservation, _ error) {
	prefix := keyOf("")
	err := kv.Scan(ctx, snapshot, kv.Query{Span: span.Prefix(prefix)}, func(item kv.Item) (bool, error) {
		s, err := decodeStage(item)
		all = append(all, s.reservation(string(item.Key[len(prefix):])))
		return true, err
	})
	return all, err
}
