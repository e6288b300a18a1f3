package kv

import (
	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/span"
)

// These are the stored forms of the parts of a request. Each Decode reads what its Encode wrote.

// EncodeSpans appends a set.
func EncodeSpans(e *codec.Encoder, set span.Set) {
	e.Count(len(set))
	for _, s := range set {
		encodeSpan(e, s)
	}
}

// DecodeSpans reads a set.
func DecodeSpans(d *codec.Decoder) span.Set { return codec.List(d, decodeSpan) }

func encodeSpan(e *codec.Encoder, s span.Span) {
	e.Bytes(s.Start)
	e.Bytes(s.End)
}

func decodeSpan(d *codec.Decoder) span.Span { return span.Span{Start: d.Bytes(), End: d.Bytes()} }

// EncodeAppends appends a transaction's appends.
func EncodeAppends(e *codec.Encoder, all Appends) {
	e.Count(len(all))
	for _, a := range all {
		e.Bytes(a.Prefix)
		e.Uint(a.Tag)
		encodeSpan(e, a.Keys)
		e.Count(len(a.Values))
		for _, value := range a.Values {
			e.Bytes(value)
		}
	}
}

// DecodeAppends reads a transaction's appends.
func DecodeAppends(d *codec.Decoder) Appends {
	return codec.List(d, func(d *codec.Decoder) Append {
		return Append{Prefix: d.Bytes(), Tag: d.Uint(MaxTag), Keys: decodeSpan(d), Values: codec.List(d, (*codec.Decoder).Bytes)}
	})
}

const noReservation, placed, released = 0, 1, 2

// EncodeReservation appends one, which may be nil.
func EncodeReservation(e *codec.Encoder, r *Reservation) {
	switch {
	case r == nil:
		e.Uint(noReservation)
		return
	case r.Release:
		e.Uint(released)
	default:
		e.Uint(placed)
	}
	e.Text(r.Name)
	EncodeSpans(e, r.Reads)
	EncodeSpans(e, r.Writes)
	EncodeSpans(e, r.Appends)
}

// DecodeReservation reads one, which may be nil.
func DecodeReservation(d *codec.Decoder) *Reservation {
	form := d.Uint(released)
	if form == noReservation {
		return nil
	}
	return &Reservation{Release: form == released, Name: d.Text(), Reads: DecodeSpans(d), Writes: DecodeSpans(d), Appends: DecodeSpans(d)}
}
