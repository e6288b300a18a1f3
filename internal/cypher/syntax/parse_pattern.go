package syntax

import (
	"math"

	"github.com/picketdb/picket/internal/cypher/value"
)

func (p *parser) pattern() *Pattern {
	pattern := &Pattern{At: p.here()}
	if p.pathNameAt(p.next) {
		pattern.Path = p.variable()
		p.expect("=")
	}
	switch {
	case p.shortestAt(p.next):
		pattern.Shortest = OneShortest
		if p.sees("allShortestPaths") {
			pattern.Shortest = AllShortest
		}
		p.take()
		p.expect("(")
		p.chain(pattern)
		p.expect(")")
	case p.peek().isOneOf("SHORTEST", "ANY", "ALL"):
		p.unsupported("path selectors such as %s are not supported; use shortestPath or allShortestPaths", p.keywords(2))
	default:
		p.chain(pattern)
	}
	return pattern
}

// chain reads the nodes and the relationships of a pattern, in any number of needless brackets.
func (p *parser) chain(pattern *Pattern) {
	brackets := 0
	for p.sees("(", "(") {
		p.refuseQuantifiedPath()
		p.take()
		brackets++
	}
	pattern.Nodes = append(pattern.Nodes, p.node())
	for p.peek().isDash() || (p.peek().isLeftHead() && p.ahead(1).isDash()) {
		pattern.Relationships = append(pattern.Relationships, p.relationship())
		pattern.Nodes = append(pattern.Nodes, p.node())
	}
	p.refuseQuantifiedPath()
	for range brackets {
		p.expect(")")
	}
}

const quantifiedPaths = "quantified path patterns are not supported; use a variable length, as in -[*1..3]->"

// refuseQuantifiedPath fails at brackets that are followed by a count, as in ((a)-->(b)){1,3}.
func (p *parser) refuseQuantifiedPath() {
	if p.sees("(") && p.token(p.after(p.next)).isOneOf("{", "+", "*") {
		p.unsupported(quantifiedPaths)
	}
}

func (p *parser) node() *NodePattern {
	n := &NodePattern{At: p.here()}
	if !p.accept("(") {
		p.expected(`"(" to start a node`)
	}
	n.Variable = p.elementVariable(n.At)
	n.Labels = p.labels()
	n.Properties = p.properties()
	n.Where = p.optional("WHERE")
	p.expect(")")
	return n
}

// elementVariable gives a node or a relationship that has no name a variable at its own place.
func (p *parser) elementVariable(element At) *Variable {
	if p.elementVariableAt(p.next) {
		return p.variable()
	}
	return &Variable{At: element}
}

// labels reads any number of labels, as :A:B or :A&B.
func (p *parser) labels() []string {
	if !p.sees(":") {
		return nil
	}
	var labels []string
	for p.accept(":") || p.accept("&") {
		labels = append(labels, p.labelName("a label"))
	}
	if p.sees("|") && p.next != p.separator {
		p.unsupported("label expressions with | are not supported; write WHERE n:A OR n:B")
	}
	return labels
}

func (p *parser) labelName(what string) string {
	switch {
	case p.peek().isOneOf("!", "%", "("):
		p.unsupported("label expressions with %s are not supported", p.peek().text)
	case p.sees("$", "("):
		p.unsupported("dynamic labels and types are not supported")
	}
	return p.name(what)
}

func (p *parser) properties() Expr {
	switch {
	case p.sees("{"):
		return p.mapLiteral()
	case p.peek().kind == parameterToken:
		return p.parameter()
	default:
		return nil
	}
}

func (p *parser) relationship() *RelationshipPattern {
	r := &RelationshipPattern{At: p.here()}
	r.Variable = &Variable{At: r.At}
	left := p.acceptArrowPart(token.isLeftHead)
	p.dash()
	if p.accept("[") {
		r.Variable = p.elementVariable(r.At)
		r.Types = p.types()
		r.Length = p.length()
		r.Properties = p.properties()
		r.Where = p.optional("WHERE")
		p.expect("]")
	}
	p.dash()
	right := p.acceptArrowPart(token.isRightHead)
	if p.peek().isOneOf("{", "+", "*") {
		p.unsupported(quantifiedPaths)
	}
	switch {
	case right && !left:
		r.Direction = Outgoing
	case left && !right:
		r.Direction = Incoming
	}
	return r
}

func (p *parser) acceptArrowPart(isPart func(token) bool) bool {
	if !isPart(p.peek()) {
		return false
	}
	p.take()
	return true
}

func (p *parser) dash() {
	if !p.acceptArrowPart(token.isDash) {
		p.expected(`"-" to continue the relationship`)
	}
}

func (p *parser) types() []string {
	if !p.accept(":") {
		return nil
	}
	types := []string{p.labelName("a relationship type")}
	for p.accept("|") {
		p.accept(":")
		types = append(types, p.labelName("a relationship type"))
	}
	if p.sees("&") {
		p.unsupported("label expressions with & are not supported for a relationship, which has one type")
	}
	return types
}

func (p *parser) length() *Length {
	if !p.accept("*") {
		if p.sees("..") || p.peek().kind == numberToken {
			p.invalid(p.here(), invalidRelationshipPattern, `expected "*" before the length of a relationship, but found %s`, p.found())
		}
		return nil
	}
	length := &Length{Min: 1, Max: math.MaxInt}
	if p.seesBound() {
		length.Min = p.bound()
		if !p.sees("..") {
			length.Max = length.Min
		}
	}
	if p.accept("..") && p.seesBound() {
		length.Max = p.bound()
	}
	return length
}

// seesBound includes a minus sign, for bound to refuse.
func (p *parser) seesBound() bool { return p.peek().kind == numberToken || p.sees("-") }

func (p *parser) bound() int {
	at, found := p.here(), p.found()
	if p.peek().kind == numberToken {
		if n, whole := p.number().Value.(value.Int); whole {
			return int(min(n, math.MaxInt))
		}
	}
	p.invalid(at, invalidRelationshipPattern, "expected a length that is a whole number and not negative, but found %s", found)
	return 0
}
