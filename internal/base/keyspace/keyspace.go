// Package keyspace makes room for Picket's own keys, though users may use any.
//
// Picket's keys start with 00 00. A user's key that starts with a zero byte is
// stored behind 00 01, and any other as it is. That keeps the order of users'
// keys, and puts Picket's before them all, in the first cell.
package keyspace

import (
	"bytes"
	"slices"

	"github.com/picketdb/picket/internal/base/span"
)

// Overhead is the most by which a stored key is longer than the user's key in it.
const Overhead = 16 + MaxSpaceName

const own, escape = "\x00\x00", "\x00\x01"

// Stored returns a user's key as it is stored. It may return key itself.
func Stored(key []byte) []byte {
	if len(key) > 0 && key[0] == 0 {
		return append([]byte(escape), key...)
	}
	return key
}

// User undoes Stored.
func User(stored []byte) []byte { return bytes.TrimPrefix(stored, []byte(escape)) }

// Span returns a span of users' keys as it is stored.
func Span(s span.Span) span.Span {
	if len(s.Start) == 0 {
		s.Start = []byte{0}
	}
	return span.Span{Start: Stored(s.Start), End: Stored(s.End)}
}

// Range returns, as it is stored, a range in etcd's form: with no end it is one key, and with a zero byte for an end, all keys from there.
func Range(key, end []byte) span.Span {
	switch {
	case len(end) == 0:
		return span.Point(Stored(key))
	case bytes.Equal(end, []byte{0}):
		end = nil
	}
	return Span(span.Span{Start: key, End: end})
}

// Accounts is the kind of Picket's keys that hold users and roles.
const Accounts = 'u'

// AllAccounts returns the span of those keys.
func AllAccounts() span.Span { return span.Prefix(Own(Accounts)) }

// IsAccount reports whether a stored key is one of them.
func IsAccount(stored []byte) bool { return bytes.HasPrefix(stored, []byte(own+string(Accounts))) }

// Own returns one of Picket's keys.
func Own(kind byte, parts ...[]byte) []byte {
	return append(append([]byte(own), kind), slices.Concat(parts...)...)
}

// IsUser reports whether a key is one that Stored returns, and so may be a border between cells.
func IsUser(stored []byte) bool { return len(stored) > 0 && bytes.Equal(Stored(User(stored)), stored) }

// MaxSpaceName is the longest name of a space, in bytes.
const MaxSpaceName = 32

// A Space is the prefix of a set of keys. The zero Space is the users' ordinary keys.
type Space string

// Named returns a space that lies among Picket's own keys, or for the empty name the zero Space.
func Named(name string) Space {
	if name == "" {
		return ""
	}
	return Space(Own('s', []byte{byte(len(name))}, []byte(name)))
}

// Stored returns a key of the space as it is stored. It may return key itself.
func (s Space) Stored(key []byte) []byte {
	if s == "" {
		return Stored(key)
	}
	return append([]byte(s), key...)
}

// User undoes Stored.
func (s Space) User(stored []byte) []byte {
	if s == "" {
		return User(stored)
	}
	return stored[len(s):]
}

// Span returns a span of the space's keys as it is stored.
func (s Space) Span(keys span.Span) span.Span {
	switch {
	case s == "":
		return Span(keys)
	case len(keys.End) == 0:
		return span.Span{Start: s.Stored(keys.Start), End: span.Prefix([]byte(s)).End}
	}
	return span.Span{Start: s.Stored(keys.Start), End: s.Stored(keys.End)}
}
