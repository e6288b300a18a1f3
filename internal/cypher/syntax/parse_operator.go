package syntax

// The rules here are in the order of their precedence, from the loosest to the tightest.

func (p *parser) expression() Expr { return p.nested(p.disjunction) }

func (p *parser) disjunction() Expr { return p.logical(Or, p.exclusiveDisjunction) }

func (p *parser) exclusiveDisjunction() Expr { return p.logical(Xor, p.conjunction) }

func (p *parser) conjunction() Expr { return p.logical(And, p.negation) }

func (p *parser) logical(op Op, operand func() Expr) Expr {
	at := p.here()
	first := operand()
	if !p.sees(string(op)) {
		return first
	}
	e := &Logical{At: at, Op: op, Operands: []Expr{first}}
	for p.accept(string(op)) {
		e.Operands = append(e.Operands, operand())
	}
	return e
}

func (p *parser) negation() Expr {
	if !p.seesPrefix("NOT") {
		return p.comparison()
	}
	at := p.take().at()
	return &Unary{At: at, Op: Not, Operand: p.nested(p.negation)}
}

func (p *parser) comparison() Expr {
	at := p.here()
	first := p.predicate()
	if !p.seesComparison() {
		return first
	}
	e := &Comparison{At: at, Operands: []Expr{first}}
	for p.seesComparison() {
		e.Ops = append(e.Ops, Op(p.take().text))
		e.Operands = append(e.Operands, p.predicate())
	}
	return e
}

func (p *parser) seesComparison() bool { return p.peek().isOneOf("=", "<>", "<", "<=", ">", ">=") }

// predicate reads the operators on strings, lists and null, which bind tighter than comparisons.
func (p *parser) predicate() Expr {
	at := p.here()
	e := p.sum()
	for {
		var op Op
		switch {
		case p.sees("IS"), p.sees("::"):
			e = &Unary{At: at, Op: p.nullTest(), Operand: e}
			continue
		case p.accept("IN"):
			op = In
		case p.accept("STARTS"):
			p.expect("WITH")
			op = StartsWith
		case p.accept("ENDS"):
			p.expect("WITH")
			op = EndsWith
		case p.accept("CONTAINS"):
			op = Contains
		case p.accept("=~"):
			op = Matches
		default:
			return e
		}
		e = &Binary{At: at, Op: op, Left: e, Right: p.sum()}
	}
}

func (p *parser) nullTest() Op {
	at, op := p.here(), IsNull
	p.accept("IS")
	if p.accept("NOT") {
		op = IsNotNull
	}
	if p.peek().isOneOf("::", "TYPED") {
		p.unsupportedAt(at, "type predicates, such as IS :: INTEGER, are not supported")
	}
	p.expect("NULL")
	return op
}

func (p *parser) sum() Expr { return p.leftToRight(p.product, "+", "-") }

func (p *parser) product() Expr { return p.leftToRight(p.power, "*", "/", "%") }

// power is unlike that of mathematics: 2^3^2 is (2^3)^2, and -3^2 is (-3)^2.
func (p *parser) power() Expr { return p.leftToRight(p.signed, "^") }

func (p *parser) leftToRight(operand func() Expr, symbols ...string) Expr {
	at := p.here()
	e := operand()
	for p.peek().isOneOf(symbols...) {
		op := Op(p.take().text)
		e = &Binary{At: at, Op: op, Left: e, Right: operand()}
	}
	return e
}

func (p *parser) signed() Expr {
	if !p.peek().isOneOf("-", "+") || p.seesNumber() {
		return p.postfix()
	}
	sign, op := p.take(), Identity
	if sign.is("-") {
		op = Negate
	}
	return &Unary{At: sign.at(), Op: op, Operand: p.nested(p.signed)}
}

func (p *parser) postfix() Expr {
	at := p.here()
	e := p.atom()
	for {
		switch {
		case p.accept("."):
			e = &Property{At: at, Subject: e, Key: p.key()}
		case p.sees("["):
			e = p.subscript(at, e)
		case p.sees(":"):
			e = &HasLabels{At: at, Subject: e, Labels: p.labels()}
		default:
			return e
		}
	}
}

func (p *parser) subscript(at At, subject Expr) Expr {
	p.expect("[")
	var from, to Expr
	if !p.sees("..") {
		from = p.expression()
	}
	if !p.accept("..") {
		p.expect("]")
		return &Index{At: at, Subject: subject, Index: from}
	}
	if !p.sees("]") {
		to = p.expression()
	}
	p.expect("]")
	return &Slice{At: at, Subject: subject, From: from, To: to}
}
