package bolt

import (
	"context"
	"errors"
	"slices"

	"github.com/picketdb/picket/internal/api/bolt/packstream"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A tag says what kind of message it is.
type tag byte

const (
	tagHello     tag = 0x01
	tagGoodbye   tag = 0x02
	tagReset     tag = 0x0F
	tagRun       tag = 0x10
	tagBegin     tag = 0x11
	tagCommit    tag = 0x12
	tagRollback  tag = 0x13
	tagDiscard   tag = 0x2F
	tagPull      tag = 0x3F
	tagTelemetry tag = 0x54
	tagRoute     tag = 0x66
	tagLogon     tag = 0x6A
	tagLogoff    tag = 0x6B

	tagSuccess tag = 0x70
	tagRecord  tag = 0x71
	tagIgnored tag = 0x7E
	tagFailure tag = 0x7F
)

// A state is where a session is in the protocol. As a set of bits, it is those in which a request may come.
type state uint8

const (
	awaitingHello state = 1 << iota
	awaitingLogon
	ready
	// streaming is for the result of a statement that is a transaction by itself.
	streaming
	inTransaction
	// failed ignores all requests until a RESET.
	failed

	loggedIn = ready | streaming | inTransaction | failed
)

func (s state) String() string {
	switch s {
	case awaitingHello:
		return "before HELLO"
	case awaitingLogon:
		return "before LOGON"
	case streaming:
		return "while a result is open"
	case inTransaction:
		return "in a transaction"
	default:
		return "after a login, with no transaction or result open"
	}
}

// A form is what Bolt says of one kind of request.
type form struct {
	name   string
	fields []value.Kind
	in     state
	// since is the first minor version that has it.
	since byte
}

// Some drivers send null for a list or a map that is empty.
const (
	mapField  = value.MapKind | value.NullKind
	listField = value.ListKind | value.NullKind
)

var forms = map[tag]form{
	tagHello:     {name: "HELLO", fields: []value.Kind{mapField}, in: awaitingHello},
	tagLogon:     {name: "LOGON", fields: []value.Kind{mapField}, in: awaitingLogon, since: logonMinor},
	tagLogoff:    {name: "LOGOFF", in: ready, since: logonMinor},
	tagTelemetry: {name: "TELEMETRY", fields: []value.Kind{value.IntKind}, in: ready, since: telemetryMinor},
	tagRoute:     {name: "ROUTE", fields: []value.Kind{mapField, listField, mapField}, in: ready},
	tagBegin:     {name: "BEGIN", fields: []value.Kind{mapField}, in: ready},
	tagRun:       {name: "RUN", fields: []value.Kind{value.StringKind, mapField, mapField}, in: ready | inTransaction},
	tagPull:      {name: "PULL", fields: []value.Kind{mapField}, in: streaming | inTransaction},
	tagDiscard:   {name: "DISCARD", fields: []value.Kind{mapField}, in: streaming | inTransaction},
	tagCommit:    {name: "COMMIT", in: inTransaction},
	tagRollback:  {name: "ROLLBACK", in: inTransaction},
	tagReset:     {name: "RESET", in: loggedIn},
}

// A request has the fields of its form.
type request struct {
	ctx    context.Context
	tag    tag
	fields []value.Value
	memory *share
}

// decode refuses a message that Bolt does not allow in a version and a state.
func decode(m message, minor byte, now state) (request, error) {
	if m.refused != nil {
		return request{}, m.refused
	}
	t, fields, err := packstream.Decode(m.data, m.memory.reserve)
	f, known := forms[tag(t)]
	fits := func(field value.Value, allowed value.Kind) bool { return value.KindOf(field)&allowed != 0 }
	switch {
	case errors.Is(err, packstream.ErrMalformed):
		err = violation("%v", err)
	case err != nil:
	case !known || minor < f.since:
		err = violation("Bolt 5.%d has no request with the tag %#x", minor, t)
	case !slices.EqualFunc(fields, f.fields, fits):
		err = violation("%s does not have the fields that Bolt gives it", f.name)
	case f.in&now == 0:
		err = violation("%s cannot come %s", f.name, now)
	}
	return request{ctx: m.ctx, tag: tag(t), fields: fields, memory: m.memory}, err
}

// mapAt returns a mapField.
func (r request) mapAt(i int) value.Map {
	m, _ := r.fields[i].(value.Map) // null is an empty one
	return m
}

// entry sets target to what a map has under a key. It leaves it as it is if that is nothing, or null.
func entry[T value.Value](m value.Map, key string, target *T) error {
	if m[key] == nil {
		return nil
	}
	found, ok := m[key].(T)
	if !ok {
		return refusal(codeInvalid, "%q is %s, and must be %s", key, m[key].Kind(), (*target).Kind())
	}
	*target = found
	return nil
}
