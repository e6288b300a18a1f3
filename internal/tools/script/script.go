// Package script is the operations of the txn command, and the quoting that all commands share.
package script

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/picketdb/picket"
)

// A Verb is a kind of operation.
type Verb string

// The verbs.
const (
	Get    Verb = "get"
	Put    Verb = "put"
	Del    Verb = "del"
	Add    Verb = "add"
	Expect Verb = "expect"
)

var usage = map[Verb]string{Get: "get K", Put: "put K V", Del: "del K", Add: "add K N", Expect: "expect K V"}

// An Op is one operation.
type Op struct {
	Verb       Verb
	Key, Value []byte
	amount     int64
}

// Writes reports whether op needs the writer.
func (op Op) Writes() bool { return op.Verb != Get && op.Verb != Expect }

const blanks = " \t"

// Parse reads an operation. K is a word and V the rest of the line, unless they are in double quotes.
func Parse(line string) (op Op, err error) {
	verb, rest := cutWord(strings.Trim(line, blanks))
	op.Verb = Verb(strings.ToLower(verb))
	form, known := usage[op.Verb]
	if !known {
		return op, fmt.Errorf("unknown operation %.40q: want get, put, del, add or expect", verb)
	}
	key, after := cutWord(rest)
	if strings.HasPrefix(rest, `"`) {
		if key, after, err = cutQuoted(rest); err != nil {
			return op, err
		}
	}
	if rest == "" || (after == "") != (op.Verb == Get || op.Verb == Del) {
		return op, fmt.Errorf("want %q, and got %.60q", form, line)
	}
	value := after
	if strings.HasPrefix(after, `"`) {
		if value, after, err = cutQuoted(after); err != nil {
			return op, err
		} else if after != "" {
			return op, fmt.Errorf("%.40q follows the closing quote: quote the whole value", after)
		}
	}
	if op.Verb == Add {
		if op.amount, err = strconv.ParseInt(value, 10, 64); err != nil {
			return op, fmt.Errorf("add wants a whole number of 64 bits, and got %.40q", value)
		}
	}
	op.Key, op.Value = []byte(key), []byte(value)
	return op, nil
}

func cutWord(text string) (word, rest string) {
	if i := strings.IndexAny(text, blanks); i >= 0 {
		return text[:i], strings.TrimLeft(text[i:], blanks)
	}
	return text, ""
}

func cutQuoted(text string) (word, rest string, err error) {
	quoted, err := strconv.QuotedPrefix(text)
	if err == nil {
		word, err = strconv.Unquote(quoted)
	}
	rest = text[len(quoted):]
	trimmed := strings.TrimLeft(rest, blanks)
	if err != nil || rest != "" && trimmed == rest || !utf8.ValidString(quoted) {
		return "", "", fmt.Errorf(`bad quoting in %.40q: inside quotes, write \" for a quote and \\ for a backslash`, text)
	}
	return word, trimmed, nil
}

// Quote returns b as it is, if it fits in one field of one line. Otherwise it quotes it as Parse reads it.
func Quote(b []byte) string {
	if !utf8.Valid(b) || bytes.HasPrefix(b, []byte(`"`)) || bytes.ContainsFunc(b, unicode.IsControl) {
		return strconv.Quote(string(b))
	}
	return string(b)
}

// A Result is what a get found, or what an add left. Value is nil for a missing key.
type Result struct{ Key, Value []byte }

// Run carries out ops in order.
func Run(tx *picket.Tx, ops []Op) ([]Result, error) {
	var results []Result
	for _, op := range ops {
		value, err := op.run(tx)
		if err != nil {
			return nil, fmt.Errorf("%s %.80s: %w", op.Verb, Quote(op.Key), err)
		}
		if op.Verb == Get || op.Verb == Add {
			results = append(results, Result{op.Key, value})
		}
	}
	return results, nil
}

func (op Op) run(tx *picket.Tx) ([]byte, error) {
	switch op.Verb {
	case Put:
		return nil, tx.Put(op.Key, op.Value)
	case Del:
		return nil, tx.Delete(op.Key)
	case Get, Add, Expect:
	}
	value, err := tx.Get(op.Key)
	switch {
	case err != nil && !errors.Is(err, picket.ErrNotFound):
		return nil, err
	case op.Verb == Add:
		return op.add(tx, value)
	case op.Verb == Expect && value == nil:
		return nil, fmt.Errorf("want %.80q, but the key is missing", op.Value)
	case op.Verb == Expect && !bytes.Equal(value, op.Value):
		return nil, fmt.Errorf("want %.80q, but it is %.80q", op.Value, value)
	}
	return value, nil
}

func (op Op) add(tx *picket.Tx, value []byte) ([]byte, error) {
	n, err := strconv.ParseInt(string(value), 10, 64)
	switch {
	case err != nil && value != nil:
		return nil, fmt.Errorf("its value %.40q is not a whole number of 64 bits", value)
	case op.amount > 0 && n > math.MaxInt64-op.amount, op.amount < 0 && n < math.MinInt64-op.amount:
		return nil, fmt.Errorf("%d and %d overflow 64 bits", n, op.amount)
	}
	sum := strconv.AppendInt(nil, n+op.amount, 10)
	return sum, tx.Put(op.Key, sum)
}
