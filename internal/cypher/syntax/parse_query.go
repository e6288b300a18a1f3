package syntax

func (p *parser) statement() *Statement {
	s := &Statement{}
	p.skipOptions()
	s.Explain = p.accept("EXPLAIN")
	p.skipOptions()
	if p.sees("PROFILE") {
		p.unsupported("PROFILE is not supported; EXPLAIN shows the plan")
	}

	mayFollow := "the end of the statement"
	if p.seesCommand() {
		s.Command = p.command()
	} else {
		s.Query = p.query()
		mayFollow = "a clause or the end of the statement"
	}

	ended := p.accept(";")
	switch {
	case p.peek().kind == endToken:
	case ended:
		p.invalid(p.here(), unexpectedSyntax, "expected one statement, but found a second statement after the semicolon; send each on its own")
	default:
		p.expected(mayFollow)
	}
	return s
}

// skipOptions passes over a prefix such as CYPHER 5 runtime=slotted, which tools write for other servers.
func (p *parser) skipOptions() {
	if !p.accept("CYPHER") {
		return
	}
	if p.peek().kind == numberToken {
		p.take()
	}
	for p.peek().kind == wordToken && p.ahead(1).is("=") {
		p.take()
		p.expect("=")
		if !p.peek().isName() && p.peek().kind != numberToken {
			p.expected("the value of the option")
		}
		p.take()
	}
}

func (p *parser) query() *Query {
	q := &Query{At: p.here()}
	q.Parts = append(q.Parts, p.clauses())
	for p.sees("UNION") {
		at := p.take().at()
		all := p.accept("ALL")
		if !all {
			p.accept("DISTINCT")
		}
		if len(q.Parts) > 1 && all != q.All {
			p.invalid(at, invalidClauseComposition, "UNION and UNION ALL cannot be mixed in one query")
		}
		q.All = all
		q.Parts = append(q.Parts, p.clauses())
	}
	return q
}

// clauses reads one clause or more, in any order.
func (p *parser) clauses() []Clause {
	var clauses []Clause
	for clause := p.clause(); clause != nil; clause = p.clause() {
		clauses = append(clauses, clause)
	}
	if len(clauses) == 0 {
		p.expected("a clause such as MATCH, CREATE or RETURN")
	}
	return clauses
}

// clause returns nil if no clause comes next.
func (p *parser) clause() Clause {
	at := p.here()
	switch {
	case p.sees("OPTIONAL", "CALL"), p.sees("CALL"):
		p.refuseCall()
	case p.sees("LOAD", "CSV"):
		p.unsupported("LOAD CSV is not supported; pass the rows as a parameter and UNWIND it")
	case p.sees("USE"):
		p.unsupported("USE is not supported")
	case p.accept("MATCH"):
		return p.match(at, false)
	case p.accept("OPTIONAL"):
		p.expect("MATCH")
		return p.match(at, true)
	case p.accept("UNWIND"):
		list := p.expression()
		p.expect("AS")
		return &Unwind{At: at, List: list, Variable: p.variable()}
	case p.accept("WITH"):
		with := p.projection(at)
		with.Where = p.optional("WHERE")
		return with
	case p.accept("RETURN"):
		result := p.projection(at)
		result.Return = true
		return result
	case p.accept("CREATE"):
		return &Create{At: at, Patterns: commaSeparated(p, p.pattern)}
	case p.accept("MERGE"):
		return p.merge(at)
	case p.accept("SET"):
		return &Set{At: at, Changes: commaSeparated(p, p.setItem)}
	case p.accept("REMOVE"):
		return &Set{At: at, Changes: commaSeparated(p, p.removeItem)}
	case p.sees("DETACH"), p.sees("DELETE"):
		detach := p.accept("DETACH")
		p.expect("DELETE")
		return &Delete{At: at, Detach: detach, Targets: commaSeparated(p, p.expression)}
	case p.accept("FOREACH"):
		return p.foreach(at)
	}
	return nil
}

func (p *parser) refuseCall() {
	at := p.here()
	p.accept("OPTIONAL")
	p.expect("CALL")
	if p.peek().isOneOf("{", "(") {
		p.unsupportedAt(at, "CALL subqueries are not supported")
		return
	}
	procedure := p.dottedName("the name of a procedure")
	p.unsupportedAt(at, "the procedure %s is not supported, nor is any other", excerpt(procedure))
}

// optional reads a keyword and its expression, or returns nil.
func (p *parser) optional(keyword string) Expr {
	if !p.accept(keyword) {
		return nil
	}
	return p.expression()
}

func (p *parser) match(at At, optional bool) *Match {
	m := &Match{At: at, Optional: optional, Patterns: commaSeparated(p, p.pattern)}
	if p.sees("USING") {
		p.unsupported("planner hints with USING are not supported")
	}
	m.Where = p.optional("WHERE")
	return m
}

func (p *parser) projection(at At) *Projection {
	c := &Projection{At: at}
	if p.seesPrefix("DISTINCT") || p.sees("DISTINCT", "*") {
		p.take()
		c.Distinct = true
	}
	c.Star = p.accept("*")
	if !c.Star || p.accept(",") {
		c.Items = commaSeparated(p, p.item)
	}
	if p.accept("ORDER") {
		p.expect("BY")
		c.Order = commaSeparated(p, p.sortKey)
	}
	if p.accept("SKIP") || p.accept("OFFSET") {
		c.Skip = p.expression()
	}
	c.Limit = p.optional("LIMIT")
	return c
}

func (p *parser) item() *Item {
	item := p.unnamedItem()
	if p.accept("AS") {
		item.Alias = p.variable()
	}
	return item
}

func (p *parser) unnamedItem() *Item {
	first := p.peek()
	e := p.expression()
	return &Item{Expr: e, Text: p.textFrom(first)}
}

func (p *parser) sortKey() *SortKey {
	key := &SortKey{Expr: p.expression()}
	switch {
	case p.accept("DESC"), p.accept("DESCENDING"):
		key.Descending = true
	case p.accept("ASC"), p.accept("ASCENDING"):
	}
	return key
}

func (p *parser) merge(at At) *Merge {
	m := &Merge{At: at, Pattern: p.pattern()}
	for p.accept("ON") {
		changes := &m.OnMatch
		switch {
		case p.accept("CREATE"):
			changes = &m.OnCreate
		case p.accept("MATCH"):
		default:
			p.expected("CREATE or MATCH")
		}
		p.expect("SET")
		*changes = append(*changes, commaSeparated(p, p.setItem)...)
	}
	return m
}

func (p *parser) setItem() *Change {
	at := p.here()
	switch target := p.changeTarget().(type) {
	case *Property:
		p.expect("=")
		return &Change{At: at, Kind: SetProperty, Target: target.Subject, Key: target.Key, Value: p.expression()}
	case *HasLabels:
		return &Change{At: at, Kind: AddLabels, Target: target.Subject, Labels: target.Labels}
	case *Variable:
		kind := ReplaceProperties
		switch {
		case p.accept("+="):
			kind = AddProperties
		case p.accept("="):
		default:
			p.expected(`a property, a label, "=" or "+="`)
		}
		return &Change{At: at, Kind: kind, Target: target, Value: p.expression()}
	default:
		p.invalid(at, unexpectedSyntax, "expected a property, labels or a variable to set, but found another kind of expression")
		return nil
	}
}

func (p *parser) removeItem() *Change {
	at := p.here()
	switch target := p.changeTarget().(type) {
	case *Property:
		return &Change{At: at, Kind: SetProperty, Target: target.Subject, Key: target.Key, Value: &Literal{At: at}}
	case *HasLabels:
		return &Change{At: at, Kind: RemoveLabels, Target: target.Subject, Labels: target.Labels}
	default:
		p.invalid(at, unexpectedSyntax, "expected a property or labels to remove, but found another kind of expression")
		return nil
	}
}

// changeTarget stops short of operators, so that it does not take n.a = 1 for a comparison.
func (p *parser) changeTarget() Expr {
	at := p.here()
	target := p.nested(p.postfix)
	if _, dynamic := target.(*Index); dynamic {
		p.unsupportedAt(at, "changing a property by a computed name, as in n[key], is not supported")
	}
	return target
}

// foreach needs no check of its depth: matchBrackets has bounded that of its brackets.
func (p *parser) foreach(at At) *Foreach {
	c := &Foreach{At: at}
	bracket := p.next
	p.expect("(")
	c.Variable, c.List = p.iteration(bracket)
	p.expect("|")
	c.Clauses = p.clauses()
	p.expect(")")
	return c
}
