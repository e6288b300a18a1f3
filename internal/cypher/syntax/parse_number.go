package syntax

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/picketdb/picket/internal/cypher/value"
)

// These are narrower than what strconv takes, which includes 1_000, 0b1 and 0x1p2.
var (
	integerForm = regexp.MustCompile(`^(0|[1-9][0-9]*|0[xX][0-9a-fA-F]+|0o[0-7]+)$`)
	floatForm   = regexp.MustCompile(`^([0-9]*\.[0-9]+([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)$`)
)

func (p *parser) seesNumber() bool {
	return p.peek().kind == numberToken || (p.peek().isOneOf("-", "+") && p.ahead(1).kind == numberToken)
}

// number reads a number together with its sign, since the lowest integer has no positive counterpart.
func (p *parser) number() *Literal {
	e := &Literal{At: p.here()}
	var sign string
	if p.peek().kind == symbolToken {
		sign = p.take().text
	}
	digits := p.take().text
	text := sign + digits
	switch {
	case integerForm.MatchString(digits):
		n, err := strconv.ParseInt(text, 0, 64)
		if err != nil {
			p.invalid(e.At, integerOverflow, "the integer %s does not fit in 64 bits", excerpt(text))
		}
		e.Value = value.Int(n)
	case floatForm.MatchString(digits):
		f, err := strconv.ParseFloat(text, 64)
		if err != nil {
			p.invalid(e.At, floatingPointOverflow, "the float %s does not fit in 64 bits", excerpt(text))
		}
		e.Value = value.Float(f)
	case strings.TrimLeftFunc(digits, isDigit) == "":
		// Older Cypher reads 010 as eight and a person may mean ten, so neither reading is safe.
		p.invalid(e.At, invalidNumberLiteral, "expected a number with no leading zero, but found %s; an octal number starts with 0o", excerpt(text))
	default:
		p.invalid(e.At, invalidNumberLiteral, "expected a number, but found %s", excerpt(text))
	}
	return e
}
