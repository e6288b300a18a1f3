package syntax

import (
	"strings"

	"github.com/picketdb/picket/internal/cypher/value"
)

// atom reads an expression that has no operator on its outside.
func (p *parser) atom() Expr {
	at := p.here()
	switch {
	case p.seesNumber():
		return p.number()
	case p.peek().kind == stringToken:
		return &Literal{At: at, Value: value.String(p.take().text)}
	case p.peek().kind == parameterToken:
		return p.parameter()
	case p.peek().isName():
		return p.namedAtom()
	case p.sees("["):
		return p.squareBrackets()
	case p.sees("{"):
		return p.mapLiteral()
	case p.patternAt(p.next):
		return matching(PatternPredicate, p.pattern())
	case p.accept("("):
		e := p.expression()
		p.expect(")")
		return e
	default:
		p.expected("an expression")
		return &Literal{}
	}
}

// namedAtom reads an atom that starts with a keyword or a name.
func (p *parser) namedAtom() Expr {
	at := p.here()
	switch {
	case p.accept("NULL"):
		return &Literal{At: at}
	case p.peek().isOneOf("TRUE", "FALSE"):
		return &Literal{At: at, Value: value.Bool(p.take().is("TRUE"))}
	case p.sees("CASE", "WHEN"), p.seesPrefix("CASE"):
		return p.caseExpression()
	case p.seesPrefix("NOT"):
		p.invalid(at, unexpectedSyntax, "expected an operand, but found NOT, which needs brackets here: (NOT ...)")
		return &Literal{}
	case !p.operandAt(p.next):
		p.expected("an expression")
		return &Literal{}
	case p.peek().isOneOf(subqueryWords...) && p.ahead(1).is("{") && !p.ahead(2).is("."):
		return p.subquery()
	case p.shortestAt(p.next):
		pattern := p.pattern()
		pattern.Path = &Variable{At: at}
		return matching(ShortestPaths, pattern)
	case p.peek().isOneOf(quantifierWords...) && p.ahead(1).is("(") && p.iterationAt(p.next+2):
		return p.quantifier()
	case p.sees("REDUCE", "("):
		return p.reduce()
	case p.sees("EXISTS", "("):
		return p.existsCall()
	case p.callAt(p.next):
		return p.call()
	case p.ahead(1).is("{"):
		return p.mapProjection()
	default:
		return p.variable()
	}
}

var (
	subqueryWords   = []string{"EXISTS", "COUNT", "COLLECT"}
	quantifierWords = []string{string(All), string(Any), string(None), string(Single)}
)

func (p *parser) parameter() *Parameter {
	t := p.take()
	return &Parameter{At: t.at(), Name: t.text}
}

// squareBrackets reads a list or a comprehension. As in openCypher, [x IN l] is a comprehension.
func (p *parser) squareBrackets() Expr {
	brackets, inside := p.groups[p.next], p.next+1
	if p.iterationAt(inside) && !brackets.hasComma {
		return p.comprehension()
	}
	if p.pathNameAt(inside) {
		inside += 2
	}
	if brackets.lastBar != 0 && (p.patternAt(inside) || p.shortestAt(inside)) {
		return p.patternComprehension()
	}
	list := &ListLiteral{At: p.take().at()}
	if !p.sees("]") {
		list.Items = commaSeparated(p, p.expression)
	}
	p.closeList("]")
	return list
}

// beforeBar reads an expression that the last bar of a group may end. After a label, any other bar is a label expression.
func (p *parser) beforeBar(bracket int) Expr {
	outer := p.separator
	p.separator = p.groups[bracket].lastBar
	e := p.expression()
	p.separator = outer
	return e
}

// iteration reads x IN list, in the group that a bracket opens.
func (p *parser) iteration(bracket int) (*Variable, Expr) {
	variable := p.variable()
	p.expect("IN")
	return variable, p.beforeBar(bracket)
}

func (p *parser) comprehension() *Comprehension {
	bracket := p.next
	e := &Comprehension{At: p.take().at()}
	e.Variable, e.List = p.iteration(bracket)
	if p.accept("WHERE") {
		e.Where = p.beforeBar(bracket)
	}
	e.Result = p.optional("|")
	p.expect("]")
	return e
}

func (p *parser) patternComprehension() *Subquery {
	bracket := p.next
	at := p.take().at()
	match := &Match{At: p.here()}
	match.Patterns = []*Pattern{p.pattern()}
	if p.accept("WHERE") {
		match.Where = p.beforeBar(bracket)
	}
	p.expect("|")
	result := &Projection{At: p.here(), Return: true}
	result.Items = []*Item{p.unnamedItem()}
	p.expect("]")
	return &Subquery{At: at, Form: PatternComprehension, Query: queryOf(match, result)}
}

func (p *parser) quantifier() *Quantifier {
	word := p.take()
	e := &Quantifier{At: word.at(), Op: Op(strings.ToLower(word.text))}
	p.expect("(")
	e.Variable = p.variable()
	p.expect("IN")
	e.List = p.expression()
	p.expect("WHERE")
	e.Where = p.expression()
	p.expect(")")
	return e
}

func (p *parser) reduce() *Reduce {
	e := &Reduce{At: p.take().at()}
	bracket := p.next
	p.expect("(")
	e.Accumulator = p.variable()
	p.expect("=")
	e.Initial = p.expression()
	p.expect(",")
	e.Variable, e.List = p.iteration(bracket)
	p.expect("|")
	e.Step = p.expression()
	p.expect(")")
	return e
}

func (p *parser) mapLiteral() *MapLiteral {
	e := &MapLiteral{At: p.take().at()}
	for more := !p.sees("}"); more; more = p.accept(",") {
		p.mapEntry(e)
	}
	p.closeList("}")
	return e
}

func (p *parser) mapEntry(m *MapLiteral) {
	key := p.key()
	p.expect(":")
	m.add(key, p.expression())
}

func (m *MapLiteral) add(key string, e Expr) {
	m.Keys, m.Values = append(m.Keys, key), append(m.Values, e)
}

func (p *parser) mapProjection() *MapProjection {
	subject := p.variable()
	e := &MapProjection{At: subject.At, Subject: subject, Entries: &MapLiteral{At: p.take().at()}}
	for more := !p.sees("}"); more; more = p.accept(",") {
		at := p.here()
		switch {
		case p.accept(".", "*"):
			e.AllProperties = true
		case p.accept("."):
			key := p.key()
			e.Entries.add(key, &Property{At: at, Subject: &Variable{At: subject.At, Name: subject.Name}, Key: key})
		case p.ahead(1).is(":"):
			p.mapEntry(e.Entries)
		default:
			variable := p.variable()
			e.Entries.add(variable.Name, variable)
		}
	}
	p.closeList("}")
	return e
}

func (p *parser) caseExpression() *Case {
	e := &Case{At: p.take().at()}
	if !p.sees("WHEN") {
		e.Subject = p.expression()
	}
	for more := true; more; more = p.sees("WHEN") {
		p.expect("WHEN")
		e.When = append(e.When, p.expression())
		p.expect("THEN")
		e.Then = append(e.Then, p.expression())
	}
	e.Else = p.optional("ELSE")
	p.expect("END")
	return e
}

func (p *parser) call() *Call {
	e := &Call{At: p.here()}
	e.Name = strings.ToLower(p.dottedName("the name of a function"))
	p.expect("(")
	if p.seesPrefix("DISTINCT") {
		p.take()
		e.Distinct = true
	}
	switch {
	case e.Name == "count" && p.accept("*"):
		e.Star = true
	case !p.sees(")"):
		e.Args = commaSeparated(p, p.expression)
	}
	p.closeList(")")
	return e
}

// dottedName reads a name with any namespace.
func (p *parser) dottedName(what string) string {
	var parts []string
	for more := true; more; more = p.accept(".") {
		if !p.peek().isName() {
			p.expected(what)
		}
		parts = append(parts, p.take().text)
	}
	return strings.Join(parts, ".")
}

// existsCall reads the older spellings of IS NOT NULL and of EXISTS { pattern }.
func (p *parser) existsCall() Expr {
	at := p.take().at()
	p.expect("(")
	first := p.peek()
	argument := p.expression()
	p.expect(")")
	switch argument := argument.(type) {
	case *Property, *Index:
		return &Unary{At: at, Op: IsNotNull, Operand: argument}
	case *Subquery:
		if argument.Form == PatternPredicate {
			return &Subquery{At: at, Form: Exists, Query: argument.Query}
		}
	}
	p.invalid(first.at(), unexpectedSyntax, "expected a property or a pattern in exists(), but found another kind of expression; use IS NOT NULL")
	return argument
}

func (p *parser) subquery() *Subquery {
	word := p.take()
	e := &Subquery{At: word.at(), Form: Exists}
	switch {
	case word.is("COUNT"):
		e.Form = Count
	case word.is("COLLECT"):
		e.Form = Collect
	}
	p.expect("{")
	if p.sees("(") || p.pathNameAt(p.next) || p.shortestAt(p.next) {
		e.Query = queryOf(p.match(p.here(), false))
	} else {
		e.Query = p.query()
	}
	p.expect("}")
	return e
}

// matching returns a subquery that is a MATCH of one pattern.
func matching(form Form, pattern *Pattern) *Subquery {
	return &Subquery{At: pattern.At, Form: form, Query: queryOf(&Match{At: pattern.At, Patterns: []*Pattern{pattern}})}
}

func queryOf(clauses ...Clause) *Query {
	return &Query{At: At(clauses[0].Pos()), Parts: [][]Clause{clauses}}
}
