package function

import (
	"errors"
	"regexp"
	"regexp/syntax"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A Matcher is the operator =~, and keeps the last pattern that it compiled. The zero Matcher is ready.
// It is not safe for concurrent use.
type Matcher struct {
	last *regexp.Regexp
}

// Match reports whether all of text matches a pattern in Go's syntax. It is null unless both are strings.
func (m *Matcher) Match(text, pattern value.Value) (value.Value, error) {
	if value.KindOf(text)|value.KindOf(pattern) != value.StringKind {
		return nil, nil
	}
	if m.last == nil || m.last.String() != str(pattern) {
		compiled, err := regexp.Compile(str(pattern))
		if err != nil {
			return nil, badPattern(str(pattern), err)
		}
		// The longest match is the whole text if any is. Anchors around the pattern would fall inside an open \Q.
		compiled.Longest()
		m.last = compiled
	}
	span := m.last.FindStringIndex(str(text))
	return value.Bool(span != nil && span[0] == 0 && span[1] == len(str(text))), nil
}

func badPattern(pattern string, err error) error {
	cause := err.Error()
	if invalid, ok := errors.AsType[*syntax.Error](err); ok {
		cause = invalid.Code.String()
	}
	return fault.New(fault.Argument, "InvalidArgumentValue", "%.100q is not a regular expression in RE2's syntax: %s", pattern, cause)
}
