package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/picketdb/picket/internal/cypher/value"
)

var (
	plainName  = regexp.MustCompile(`^[\pL\pN_]+`)
	quotedName = regexp.MustCompile("^`[^`]*`")
	integer    = regexp.MustCompile(`^-?\d+$`)
	number     = regexp.MustCompile(`^(NaN|-?Inf(inity)?|-?(\d*\.)?\d+([eE][-+]?\d+)?)`)
	quotedText = regexp.MustCompile(`(?s)^'(\\.|[^'\\])*'`)
	// Gherkin has already made a line break of \n.
	unescaper = strings.NewReplacer(`\\`, `\`, `\'`, `'`)
)

func parseRows(table [][]string) ([][]value.Value, error) {
	rows := make([][]value.Value, len(table))
	for i, cells := range table {
		for _, cell := range cells {
			v, err := parseValue(cell)
			if err != nil {
				return nil, err
			}
			rows[i] = append(rows[i], v)
		}
	}
	return rows, nil
}

// parseValue reads a value as the kit's tables write it.
func parseValue(text string) (value.Value, error) {
	p := &parser{rest: text}
	v := p.value()
	if strings.TrimSpace(p.rest) != "" {
		p.fail("the end")
	}
	if p.err != nil {
		return nil, fmt.Errorf("cannot read the scenario's value %s: %w", text, p.err)
	}
	return v, nil
}

// A parser keeps its first error, and then finds no more text, so that every loop ends.
type parser struct {
	rest string
	err  error
}

func (p *parser) fail(expected string) {
	if p.err == nil {
		p.err = fmt.Errorf("expected %s before %q", expected, p.rest)
	}
	p.rest = ""
}

func (p *parser) sees(token string) bool {
	return strings.HasPrefix(strings.TrimSpace(p.rest), token)
}

// accept passes over the token, if it is next.
func (p *parser) accept(token string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimSpace(p.rest), token)
	return found
}

func (p *parser) expect(token string) {
	found := p.accept(token)
	if !found {
		p.fail(token)
	}
}

// take passes over what the pattern matches, and returns that.
func (p *parser) take(pattern *regexp.Regexp, what string) string {
	token := pattern.FindString(strings.TrimSpace(p.rest))
	if token == "" {
		p.fail(what)
	}
	p.expect(token)
	return token
}

func (p *parser) value() value.Value {
	switch {
	case p.accept("null"):
		return nil
	case p.accept("true"):
		return value.Bool(true)
	case p.accept("false"):
		return value.Bool(false)
	case p.sees("'"):
		quoted := p.take(quotedText, "a string")
		return value.String(unescaper.Replace(strings.TrimSuffix(strings.TrimPrefix(quoted, "'"), "'")))
	case p.sees("[:"):
		return p.relationship()
	case p.sees("["):
		list := value.List{}
		p.sequence("[", "]", func() { list = append(list, p.value()) })
		return list
	case p.sees("{"):
		return p.properties()
	case p.sees("("):
		return p.node()
	case p.sees("<"):
		return p.path()
	default:
		return p.number()
	}
}

func (p *parser) number() value.Value {
	token := p.take(number, "a value")
	if integer.MatchString(token) {
		i, err := strconv.ParseInt(token, 10, 64)
		if err != nil {
			p.fail("an integer of 64 bits")
		}
		return value.Int(i)
	}
	f, err := strconv.ParseFloat(token, 64)
	if err != nil {
		p.fail("a float of 64 bits")
	}
	return value.Float(f)
}

// sequence reads elements that have commas between them.
func (p *parser) sequence(opening, closing string, element func()) {
	p.expect(opening)
	for more := !p.sees(closing); more; more = p.accept(",") {
		element()
	}
	p.expect(closing)
}

func (p *parser) name() string {
	if p.sees("`") {
		return strings.Trim(p.take(quotedName, "a name"), "`")
	}
	return p.take(plainName, "a name")
}

// properties reads a map, if one is next.
func (p *parser) properties() value.Map {
	m := value.Map{}
	if p.sees("{") {
		p.sequence("{", "}", func() {
			key := p.name()
			p.expect(":")
			m[key] = p.value()
		})
	}
	return m
}

func (p *parser) node() *value.Node {
	// Its place in the text tells it from the other nodes of a path.
	n := &value.Node{ID: value.ID(strconv.Itoa(len(p.rest)))}
	p.expect("(")
	for p.accept(":") {
		n.Labels = append(n.Labels, p.name())
	}
	n.Properties = p.properties()
	p.expect(")")
	return n
}

func (p *parser) relationship() *value.Relationship {
	p.expect("[:")
	r := &value.Relationship{Type: p.name()}
	r.Properties = p.properties()
	p.expect("]")
	return r
}

func (p *parser) path() *value.Path {
	p.expect("<")
	from := p.node()
	path := &value.Path{Nodes: []*value.Node{from}}
	for p.sees("-") || p.sees("<-") {
		backward := p.accept("<")
		p.expect("-")
		r := p.relationship()
		p.expect("-")
		if !backward {
			p.expect(">")
		}
		to := p.node()
		r.Start, r.End = from, to
		if backward {
			r.Start, r.End = to, from
		}
		path.Nodes, path.Relationships = append(path.Nodes, to), append(path.Relationships, r)
		from = to
	}
	p.expect(">")
	return path
}
