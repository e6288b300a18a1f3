package syntax

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/picketdb/picket/internal/cypher/fault"
)

const byteOrderMark = "\ufeff"

type lexer struct {
	text   string
	offset int
}

// lex splits text into tokens, of which the last is an endToken.
func lex(text string) ([]token, *fault.Error) {
	l := lexer{text: text}
	for offset, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[offset:], string(utf8.RuneError)) {
			return nil, errorAt(offset, unexpectedSyntax, "expected text in UTF-8, but found the byte %#x", text[offset])
		}
	}
	l.skip(byteOrderMark)

	var tokens []token
	for {
		lastEnd := l.offset
		if err := l.skipBlanks(); err != nil {
			return nil, err
		}
		if l.rest() == "" {
			// What is missing belongs just after the last token, and not on some empty line below it.
			return append(tokens, token{kind: endToken, start: lastEnd, end: lastEnd}), nil
		}
		t, err := l.token()
		if err != nil {
			return nil, err
		}
		tokens = append(tokens, t)
	}
}

func errorAt(offset int, detail, format string, args ...any) *fault.Error {
	return fault.New(fault.Syntax, detail, format, args...).At(fault.Pos(offset + 1))
}

func (l *lexer) rest() string { return l.text[l.offset:] }

// skip passes over prefix, if it is next.
func (l *lexer) skip(prefix string) bool {
	if !strings.HasPrefix(l.rest(), prefix) {
		return false
	}
	l.offset += len(prefix)
	return true
}

func (l *lexer) takeWhile(wanted func(rune) bool) string {
	start := l.offset
	l.offset = len(l.text) - len(strings.TrimLeftFunc(l.rest(), wanted))
	return l.text[start:l.offset]
}

// skipBlanks passes over white space and comments.
func (l *lexer) skipBlanks() *fault.Error {
	for {
		l.takeWhile(isSpace)
		switch {
		case strings.HasPrefix(l.rest(), "//"):
			l.takeWhile(func(r rune) bool { return r != '\n' && r != '\r' })
		case strings.HasPrefix(l.rest(), "/*"):
			_, after, closed := strings.Cut(l.rest()[len("/*"):], "*/")
			if !closed {
				return errorAt(l.offset, unexpectedSyntax, "expected */ to close this comment, but found the end of the statement")
			}
			l.offset = len(l.text) - len(after)
		default:
			return nil
		}
	}
}

// isSpace includes ASCII's four separators, as openCypher does.
func isSpace(r rune) bool { return unicode.IsSpace(r) || ('\x1c' <= r && r <= '\x1f') }

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func (l *lexer) token() (token, *fault.Error) {
	first, size := utf8.DecodeRuneInString(l.rest())
	second, _ := utf8.DecodeRuneInString(l.rest()[size:])
	t := token{start: l.offset}
	var err *fault.Error
	switch {
	case startsName(first):
		t.kind, t.text = wordToken, l.takeWhile(continuesName)
		t.reserved = isReserved(t.text)
	case isDigit(first), first == '.' && isDigit(second):
		t.kind, t.text = numberToken, l.number()
	case first == '\'', first == '"':
		t.kind = stringToken
		t.text, err = l.quotedString()
	case first == '`':
		t.kind = quotedNameToken
		t.text, err = l.quotedName()
	case first == '$' && second == '`':
		l.skip("$")
		t.kind = parameterToken
		t.text, err = l.quotedName()
	case first == '$' && (startsName(second) || isDigit(second)):
		l.skip("$")
		t.kind, t.text = parameterToken, l.takeWhile(continuesName)
	default:
		t.kind, t.text = symbolToken, l.symbol()
	}
	t.end = l.offset
	return t, err
}

// symbol leaves an arrow in pieces, since a<-1 is a comparison.
func (l *lexer) symbol() string {
	_, size := utf8.DecodeRuneInString(l.rest())
	switch l.rest()[:min(2, len(l.rest()))] {
	case "..", "<>", "<=", ">=", "=~", "+=", "!=", "::":
		size = 2
	}
	l.offset += size
	return l.text[l.offset-size : l.offset]
}

// number also takes any letters that cling to the digits, so that 12ab is one bad number and not a number and a name.
func (l *lexer) number() string {
	start := l.offset
	l.takeWhile(isDigit)
	l.skipDigitsAfter(".")
	l.skipDigitsAfter("e-", "e+", "E-", "E+")
	l.takeWhile(continuesName)
	return l.text[start:l.offset]
}

// skipDigitsAfter passes over one of the marks and its digits. A mark with no digits is left, as in 1..2.
func (l *lexer) skipDigitsAfter(marks ...string) {
	for _, mark := range marks {
		after, found := strings.CutPrefix(l.rest(), mark)
		if found && after != "" && isDigit(rune(after[0])) {
			l.skip(mark)
			l.takeWhile(isDigit)
			return
		}
	}
}

func (l *lexer) quotedName() (string, *fault.Error) {
	start := l.offset
	l.skip("`")
	for {
		l.takeWhile(func(r rune) bool { return r != '`' })
		switch {
		case l.skip("``"):
		case l.skip("`"):
			return strings.ReplaceAll(l.text[start+1:l.offset-1], "``", "`"), nil
		default:
			return "", errorAt(start, unexpectedSyntax, "expected ` to close this name, but found the end of the statement")
		}
	}
}

func (l *lexer) quotedString() (string, *fault.Error) {
	start, quote := l.offset, rune(l.text[l.offset])
	l.offset++
	var text strings.Builder
	for {
		text.WriteString(l.takeWhile(func(r rune) bool { return r != quote && r != '\\' }))
		if l.rest() == "" || l.rest() == `\` {
			return "", errorAt(start, unexpectedSyntax, "expected %c to close this string, but found the end of the statement", quote)
		}
		if l.skip(string(quote)) {
			return text.String(), nil
		}
		r, err := l.escape()
		if err != nil {
			return "", err
		}
		text.WriteRune(r)
	}
}

var escapes = map[rune]rune{'\\': '\\', '\'': '\'', '"': '"', '`': '`', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// escape reads a backslash and what it introduces.
func (l *lexer) escape() (rune, *fault.Error) {
	letter, size := utf8.DecodeRuneInString(l.rest()[1:])
	if letter == 'u' || letter == 'U' {
		return l.unicodeEscape()
	}
	r, known := escapes[unicode.ToLower(letter)]
	if !known {
		return 0, errorAt(l.offset, unexpectedSyntax,
			`expected an escape such as \n after the backslash, but found %q; write \\ for a backslash itself`, letter)
	}
	l.offset += 1 + size
	return r, nil
}

// unicodeEscape reads one character. In UTF-16, which is how Java and JSON escape it, that may take two escapes.
func (l *lexer) unicodeEscape() (rune, *fault.Error) {
	start := l.offset
	r, ok := l.codePoint()
	if !ok {
		return 0, errorAt(start, invalidUnicodeLiteral, `expected four hexadecimal digits after \u, or eight after \U`)
	}
	if utf16.IsSurrogate(r) {
		low, _ := l.codePoint()
		if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
			r = pair
		}
	}
	if !utf8.ValidRune(r) {
		return 0, errorAt(start, invalidUnicodeLiteral, "expected a Unicode character, but %s is none", l.text[start:l.offset])
	}
	return r, nil
}

func (l *lexer) codePoint() (r rune, ok bool) {
	var width int
	switch {
	case l.skip(`\u`):
		width = 4
	case l.skip(`\U`):
		width = 8
	}
	if len(l.rest()) < width {
		return 0, false
	}
	code, err := strconv.ParseUint(l.rest()[:width], 16, 31)
	if err != nil {
		return 0, false
	}
	l.offset += width
	return rune(code), true
}
