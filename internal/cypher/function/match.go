package function

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A Matcher is the operator =~, and keeps the last pattern that it compiled. The zero Matcher is ready.
// It is not safe for concurrent use.
type Matcher struct {
	// Step, unless it is nil, is called during a long match, and ends that if it fails.
	Step func() error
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
	span, err := m.find(str(text))
	return value.Bool(span != nil && span[0] == 0 && span[1] == len(str(text))), err
}

// longText is the length from which a match is worth the slower way that can be stopped.
const longText = 1 << 10

func (m *Matcher) find(text string) (span []int, _ error) {
	if m.Step == nil || len(text) < longText {
		return m.last.FindStringIndex(text), nil
	}
	reader := &steppingReader{text: strings.NewReader(text), step: m.Step}
	span = m.last.FindReaderIndex(reader)
	return span, reader.stopped
}

// A steppingReader ends its text early once step fails.
type steppingReader struct {
	text    *strings.Reader
	step    func() error
	stopped error
}

func (r *steppingReader) ReadRune() (rune, int, error) {
	r.stopped = r.step()
	if r.stopped != nil {
		return 0, 0, r.stopped
	}
	return r.text.ReadRune()
}

func badPattern(pattern string, err error) error {
	cause := err.Error()
	if invalid, ok := errors.AsType[*syntax.Error](err); ok {
		cause = invalid.Code.String()
	}
	return fault.New(fault.Argument, "InvalidArgumentValue", "%.100q is not a regular expression in RE2's syntax: %s", pattern, cause)
}
