// Package etcddump reads what etcdctl get -w json prints, and what etcd's JSON gateway answers to a range.
//
//	{"header": {...}, "kvs": [{"key": "aw==", "value": "dg==", "lease": 7, ...}], "more": true, "count": 9}
//
// Keys and values are base64, and whatever is empty or zero is missing.
package etcddump

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// StartSize is how many bytes IsStart needs.
	StartSize = 512
	// maxItem has room for the largest value. A dump is one line of any length, so the limit is on each of its keys.
	maxItem = 64 << 20
	// maxNamed is how many of the keys that are left out are kept to be shown.
	maxNamed = 20
)

var start = regexp.MustCompile(`\A\s*\{\s*"(header|kvs|more|count)"\s*:`)

// IsStart reports whether text begins as a dump does, with its fields in any order.
func IsStart(text []byte) bool { return start.Match(text) }

// An Item is a key of a dump.
type Item struct {
	Key, Value []byte
	// Number is its place among them, from 1.
	Number int
}

// A Reader reads one file, which may hold several dumps. Its fields are whole once its items have ended.
type Reader struct {
	// Leased is how many keys were left out for having a lease. A dump lacks their time to live, and without
	// a lease a lock would be held for good. FirstLeased has the first few.
	Leased      int
	FirstLeased [][]byte
	// Partial is set if the last dump says that etcd had more keys than it gave.
	Partial bool

	input   io.LimitedReader
	decoder *jsontext.Decoder
	count   int
	// held are items that wait until some key shows that the dump has values at all.
	held      []Item
	hasValues bool
	yield     func(Item, error) bool
}

var errStopped = errors.New("the caller wants no more")

// Items yields the keys that have no lease. An error is yielded once, and is the last.
func (r *Reader) Items(text io.Reader) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		r.input, r.yield = io.LimitedReader{R: text, N: maxItem}, yield
		r.decoder = jsontext.NewDecoder(&r.input)
		if err := r.readFile(); err != nil && !errors.Is(err, errStopped) {
			yield(Item{}, r.explain(err))
		}
	}
}

func (r *Reader) readFile() error {
	for {
		open, err := r.decoder.ReadToken()
		switch {
		case errors.Is(err, io.EOF) && r.input.N > 0:
			return r.requireValues()
		case err != nil:
			return err
		case open.Kind() != '{':
			return errors.New("something else follows it")
		}
		r.Partial = false
		if err := r.readEach('}', r.readField); err != nil {
			return err
		}
	}
}

func (r *Reader) requireValues() error {
	if len(r.held) == 0 {
		return nil
	}
	return errors.New("none of its keys has a value, as if it were made with --keys-only: dump them without that, " +
		"or if they are all empty, use import --from-etcd")
}

// readEach calls read up to the end of an object or array, and reads that end.
func (r *Reader) readEach(end jsontext.Kind, read func() error) error {
	for r.decoder.PeekKind() != end {
		r.input.N = maxItem
		if err := read(); err != nil {
			return err
		}
	}
	_, err := r.decoder.ReadToken()
	return err
}

func (r *Reader) readField() error {
	name, err := r.decoder.ReadToken()
	if err != nil {
		return err
	}
	switch name.String() {
	case "header", "count":
		return r.decoder.SkipValue()
	case "more":
		return json.UnmarshalDecode(r.decoder, &r.Partial)
	case "kvs":
		open, err := r.decoder.ReadToken()
		if err != nil {
			return err
		}
		if open.Kind() != '[' {
			return errors.New(`"kvs" is not a list`)
		}
		return r.readEach(']', r.readItem)
	}
	return fmt.Errorf("the field %.40q is unknown: want what etcdctl get -w json prints", name.String())
}

// keyValue takes its numbers as they come: the gateway puts them in quotes, and jq rounds them.
type keyValue struct {
	Key     []byte         `json:"key"`
	Value   []byte         `json:"value"`
	Lease   jsontext.Value `json:"lease"`
	Created jsontext.Value `json:"create_revision"`
	Changed jsontext.Value `json:"mod_revision"`
	Version jsontext.Value `json:"version"`
}

func (kv keyValue) hasLease() bool {
	return !slices.Contains([]string{"", "0", `"0"`, "null"}, string(kv.Lease))
}

func (r *Reader) readItem() error {
	var kv keyValue
	if err := json.UnmarshalDecode(r.decoder, &kv, json.RejectUnknownMembers(true)); err != nil {
		return err
	}
	r.count++
	if kv.hasLease() {
		r.leaveOut(kv.Key)
	} else {
		r.held = append(r.held, Item{kv.Key, kv.Value, r.count})
	}
	r.hasValues = r.hasValues || kv.Value != nil
	if !r.hasValues {
		return nil
	}
	for _, item := range r.held {
		if !r.yield(item, nil) {
			return errStopped
		}
	}
	r.held = r.held[:0]
	return nil
}

func (r *Reader) leaveOut(key []byte) {
	r.Leased++
	if len(r.FirstLeased) < maxNamed {
		r.FirstLeased = append(r.FirstLeased, key)
	}
}

func (r *Reader) explain(err error) error {
	semantic, isSemantic := errors.AsType[*json.SemanticError](err)
	switch {
	case r.input.N <= 0:
		err = fmt.Errorf("item %d is longer than the limit of %d MiB", r.count+1, maxItem>>20)
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = fmt.Errorf("it is cut short after item %d", r.count)
	case errors.Is(err, json.ErrUnknownName):
		err = fmt.Errorf("item %d: the field %.40q is unknown", r.count+1, semantic.JSONPointer.LastToken())
	case isSemantic && slices.Contains([]string{"key", "value"}, semantic.JSONPointer.LastToken()):
		err = fmt.Errorf("item %d: %q must be in base64, as etcdctl prints it", r.count+1, semantic.JSONPointer.LastToken())
	}
	return fmt.Errorf("the dump of etcd: %w", err)
}
