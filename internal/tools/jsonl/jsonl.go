// Package jsonl is the JSON Lines form of keys and values.
//
//	{"key": "text", "value": "text"}
//	{"key_base64": "/w==", "value_base64": "/w=="}
//	{"key": "lock", "value": "me", "lease": "694d77aa9e38260f", "lease_ttl": 60}
//	{"key": "session", "value": "me", "expires": "2027-01-02T15:04:05.678Z"}
//
// A key or value is text if it is valid UTF-8, and base64 otherwise.
package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/picketdb/picket/internal/base/hlc"
)

// A Line is one key and its value.
type Line struct {
	Key         *string `json:"key,omitzero"`
	KeyBase64   []byte  `json:"key_base64,omitzero"`
	Value       *string `json:"value,omitzero"`
	ValueBase64 []byte  `json:"value_base64,omitzero"`
	// Lease is in hexadecimal, as etcdctl shows it. As a number, jq and JavaScript would round it.
	Lease    *string    `json:"lease,omitzero"`
	LeaseTTL int64      `json:"lease_ttl,omitzero"`
	Expires  *time.Time `json:"expires,omitzero"`
	// Revision is passed over on the way in.
	Revision int64 `json:"revision,omitzero"`
}

// NewLine leaves out a value that is nil.
func NewLine(key, value []byte) Line {
	var l Line
	l.Key, l.KeyBase64 = encode(key)
	l.Value, l.ValueBase64 = encode(value)
	return l
}

func encode(b []byte) (*string, []byte) {
	if b == nil || !utf8.Valid(b) {
		return nil, b
	}
	return new(string(b)), nil
}

// SetLease takes 0 for no lease.
func (l *Line) SetLease(id, ttl int64) {
	if id != 0 {
		l.Lease, l.LeaseTTL = new(strconv.FormatUint(uint64(id), 16)), ttl
	}
}

// SetExpires takes 0 for no deadline.
func (l *Line) SetExpires(deadline hlc.Timestamp) {
	if deadline != 0 {
		l.Expires = new(deadline.Time())
	}
}

// A Record is what a line says.
type Record struct {
	Key, Value []byte
	// Lease is 0 for a key that has none. TTL is in seconds.
	Lease, TTL int64
	// Expires is 0 for a key that has no deadline.
	Expires hlc.Timestamp
}

// Parse reads a line. It refuses whatever it would have to drop or guess at.
func Parse(text []byte) (r Record, err error) {
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return r, fmt.Errorf(`want one object to a line, like {"key": "k", "value": "v"}, and got %.40q`, text)
	}
	var l Line
	if err := json.Unmarshal(text, &l, json.RejectUnknownMembers(true)); err != nil {
		return r, explain(err, text)
	}
	if r.Key, err = decode("key", l.Key, l.KeyBase64); err != nil {
		return r, err
	}
	if r.Value, err = decode("value", l.Value, l.ValueBase64); err != nil {
		return r, err
	}
	r.Lease, err = l.leaseID()
	r.TTL = l.LeaseTTL
	if l.Expires != nil {
		// A time outside the years of timestamps is as good as the nearest within them.
		r.Expires = min(max(hlc.At(*l.Expires), 1), hlc.Max)
	}
	return r, err
}

var errLeaseID = errors.New(`"lease" must be a string of up to 16 hexadecimal digits, and not 0`)

func (l *Line) leaseID() (int64, error) {
	if (l.Lease == nil) != (l.LeaseTTL == 0) {
		return 0, errors.New(`a key with a lease needs both "lease" and "lease_ttl", its time to live in seconds`)
	}
	if l.Lease == nil {
		return 0, nil
	}
	id, err := strconv.ParseUint(*l.Lease, 16, 64)
	if err != nil || id == 0 {
		return 0, errLeaseID
	}
	return int64(id), nil
}

func decode(field string, text *string, raw []byte) ([]byte, error) {
	switch {
	case text != nil && raw != nil:
		return nil, fmt.Errorf(`it has both "%s" and "%[1]s_base64"`, field)
	case text != nil:
		return []byte(*text), nil
	case raw == nil:
		return nil, fmt.Errorf("%q is missing or null", field)
	}
	return raw, nil
}

// etcdFields are in what etcd's tools print, where "key" and "value" are base64.
// Advice to drop such a field would have the base64 imported as text.
var etcdFields = regexp.MustCompile(`[{,]\s*"(kvs|create_revision|mod_revision)"\s*:`)

func explain(err error, text []byte) error {
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return fmt.Errorf("it is not one JSON object, in UTF-8 and all on one line: %w", err)
	}
	switch field := semantic.JSONPointer.LastToken(); {
	case etcdFields.Match(text):
		return errors.New(`it is from etcd, which prints keys and values in base64: import all that etcdctl get -w json prints, ` +
			`as a file of its own, or put them in "key_base64" and "value_base64" and leave out keys that have a lease`)
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Errorf(`the field %.40q is unknown: want "key" and "value"`, field)
	case field == "key" || field == "value":
		return fmt.Errorf("%q must be a string: put it in quotes", field)
	case field == "expires":
		return errors.New(`"expires" must be a time in RFC 3339: a T before the hour, and a zone like Z or +01:00, as in "2027-01-02T15:04:05Z"`)
	case field == "lease":
		return errLeaseID
	case field == "revision" || field == "lease_ttl":
		return fmt.Errorf("%q must be a whole number", field)
	default:
		return fmt.Errorf("%q must be a string of standard base64", field)
	}
}
