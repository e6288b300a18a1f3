package syntax

import (
	"fmt"
	"unicode/utf8"

	"github.com/picketdb/picket/internal/cypher/fault"
)

// These are openCypher's names for the causes that show in the text alone.
const (
	unexpectedSyntax           = "UnexpectedSyntax"
	integerOverflow            = "IntegerOverflow"
	floatingPointOverflow      = "FloatingPointOverflow"
	invalidNumberLiteral       = "InvalidNumberLiteral"
	invalidUnicodeLiteral      = "InvalidUnicodeLiteral"
	invalidUnicodeCharacter    = "InvalidUnicodeCharacter"
	invalidRelationshipPattern = "InvalidRelationshipPattern"
	invalidClauseComposition   = "InvalidClauseComposition"
)

// Parse returns the tree of one statement, in time that is linear in its length.
// An error is a *fault.Error, which has a place unless the text is too long.
func Parse(text string) (*Statement, error) {
	if len(text) > MaxLength {
		return nil, fault.New(fault.TooLarge, "", "the statement has %d bytes, and the limit is %d; pass large values as parameters", len(text), MaxLength)
	}
	tokens, err := lex(text)
	if err != nil {
		return nil, err
	}
	groups, err := matchBrackets(tokens)
	if err != nil {
		return nil, err
	}
	p := parser{text: text, tokens: tokens, groups: groups}
	statement := p.statement()
	if p.err != nil {
		return nil, p.err
	}
	if err := checkDepth(statement); err != nil {
		return nil, err
	}
	return statement, nil
}

// A parser descends the grammar and never goes back.
//
// Its first error sticks and moves it to the end of the tokens. Every rule then finds nothing more to read, and returns
// a part of a tree that Parse drops, so no rule has to check for an error.
type parser struct {
	text   string
	tokens []token
	// groups has an entry for the index of each opening bracket.
	groups map[int]group
	// next is the index of the first token that has not been read.
	next int
	// depth counts the rules in progress that can contain themselves.
	depth int
	// separator is the index of the bar that ends the expression being read, as in [x IN l WHERE x:A | x], or zero.
	separator int
	err       *fault.Error
}

// token returns the token at an index, or the endToken for any index beyond it.
func (p *parser) token(i int) token { return p.tokens[min(i, len(p.tokens)-1)] }

func (p *parser) peek() token { return p.token(p.next) }

func (p *parser) ahead(n int) token { return p.token(p.next + n) }

func (p *parser) here() At { return p.peek().at() }

func (p *parser) take() token {
	t := p.peek()
	p.next++
	return t
}

// sees reports whether these keywords or symbols come next, in this order.
func (p *parser) sees(texts ...string) bool {
	for i, text := range texts {
		if !p.ahead(i).is(text) {
			return false
		}
	}
	return true
}

// accept reads these keywords or symbols if they all come next, and otherwise nothing.
func (p *parser) accept(texts ...string) bool {
	if !p.sees(texts...) {
		return false
	}
	p.next += len(texts)
	return true
}

// expect reads keywords or symbols that must come next.
func (p *parser) expect(texts ...string) {
	for _, text := range texts {
		switch {
		case p.accept(text):
		case startsName(rune(text[0])):
			p.expected(text)
		default:
			p.expected(excerpt(text))
		}
	}
}

// closeList reads the bracket after a list of items.
func (p *parser) closeList(bracket string) {
	if !p.accept(bracket) {
		p.expected(`"," or ` + excerpt(bracket))
	}
}

// commaSeparated reads one item or more.
func commaSeparated[T any](p *parser, item func() T) []T {
	items := []T{item()}
	for p.accept(",") {
		items = append(items, item())
	}
	return items
}

// key reads the name of a property, which alone among names may be empty.
func (p *parser) key() string {
	if !p.peek().isName() {
		p.expected("the name of a property")
	}
	return p.take().text
}

func (p *parser) name(what string) string {
	if !p.peek().isName() || p.peek().text == "" {
		p.expected(what)
	}
	return p.take().text
}

func (p *parser) variable() *Variable {
	at := p.here()
	return &Variable{At: at, Name: p.name("a variable")}
}

// textFrom returns the statement's text from a token to the last one that has been read.
func (p *parser) textFrom(first token) string {
	if p.err != nil {
		return ""
	}
	return p.text[first.start:p.token(p.next-1).end]
}

func (p *parser) fail(err *fault.Error) {
	if p.err == nil {
		p.err = err.At(p.peek().pos())
	}
	p.next = len(p.tokens)
}

func (p *parser) invalid(at At, detail, format string, args ...any) {
	p.fail(fault.New(fault.Syntax, detail, format, args...).At(at.Pos()))
}

func (p *parser) unsupported(format string, args ...any) {
	p.unsupportedAt(p.here(), format, args...)
}

func (p *parser) unsupportedAt(at At, format string, args ...any) {
	p.fail(fault.New(fault.Unsupported, "", format, args...).At(at.Pos()))
}

// expected fails at the next token.
func (p *parser) expected(what string) {
	t, detail, hint := p.peek(), unexpectedSyntax, ""
	first, _ := utf8.DecodeRuneInString(t.text)
	switch {
	case t.is("!="):
		hint = `; write <> for "not equal"`
	case t.kind == symbolToken && first >= utf8.RuneSelf:
		detail, hint = invalidUnicodeCharacter, fmt.Sprintf(" (%U)", first)
	}
	p.invalid(t.at(), detail, "expected %s, but found %s%s", what, p.found(), hint)
}

// found describes the next token for a message.
func (p *parser) found() string {
	t := p.peek()
	if t.kind == endToken {
		return "the end of the statement"
	}
	return excerpt(p.text[t.start:t.end])
}
