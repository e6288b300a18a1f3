package syntax

import "strings"

const (
	indexForm      = "CREATE INDEX FOR (n:Label) ON (n.property)"
	constraintForm = "CREATE CONSTRAINT FOR (n:Label) REQUIRE n.property IS UNIQUE"
)

var (
	otherIndexKinds = []string{"TEXT", "POINT", "FULLTEXT", "VECTOR", "LOOKUP", "BTREE"}
	// administrationVerbs start commands about the server, and administered is what CREATE and DROP can name in one.
	administrationVerbs = []string{"ALTER", "DEALLOCATE", "DENY", "DRYRUN", "ENABLE", "GRANT", "REALLOCATE", "RENAME", "REVOKE", "START", "STOP", "TERMINATE"}
	administered        = []string{"ALIAS", "COMPOSITE", "DATABASE", "IMMUTABLE", "OR", "ROLE", "SERVER", "USER"}
)

func (p *parser) seesCommand() bool {
	if !p.sees("CREATE") {
		return p.peek().isOneOf("DROP", "SHOW") || p.peek().isOneOf(administrationVerbs...)
	}
	object := p.ahead(1)
	known := object.isOneOf("INDEX", "RANGE", "CONSTRAINT") || object.isOneOf(otherIndexKinds...) || object.isOneOf(administered...)
	// CREATE index = (a)-[:R]->(b) names a path.
	return known && !p.pathNameAt(p.next+1)
}

func (p *parser) command() Command {
	switch {
	case p.accept("CREATE", "CONSTRAINT"):
		return p.createConstraint()
	case p.sees("CREATE", "INDEX"), p.sees("CREATE", "RANGE"):
		return p.createIndex()
	case p.sees("CREATE") && p.ahead(1).isOneOf(otherIndexKinds...):
		p.unsupported("%s indexes are not supported; write %s", strings.ToUpper(p.ahead(1).text), indexForm)
	case p.sees("SHOW"):
		return p.show()
	case p.sees("DROP") && !p.ahead(1).isOneOf(administered...):
		return p.drop()
	default:
		p.unsupported("the administration command %s is not supported", p.keywords(2))
	}
	return nil
}

// keywords quotes up to n of the words that come next, to name a command.
func (p *parser) keywords(n int) string {
	var words []string
	for i := 0; i < n && p.ahead(i).kind == wordToken; i++ {
		words = append(words, strings.ToUpper(p.ahead(i).text))
	}
	return excerpt(strings.Join(words, " "))
}

func (p *parser) createIndex() *CreateIndex {
	p.expect("CREATE")
	p.accept("RANGE")
	p.expect("INDEX")
	c := p.schemaName()
	if p.sees("ON") {
		p.unsupported("the old form CREATE INDEX ON :Label(property) is not supported; write %s", indexForm)
	}
	variable := p.schemaNode(c, "indexes")
	p.expect("ON")
	c.Property = p.schemaProperty(variable, "indexes")
	p.refuseOptions()
	return c
}

func (p *parser) createConstraint() *CreateIndex {
	const oldForm = "the old form of CREATE CONSTRAINT, with ON and ASSERT, is not supported; write %s"
	c := p.schemaName()
	c.Constraint = true
	if p.sees("ON") {
		p.unsupported(oldForm, constraintForm)
	}
	variable := p.schemaNode(c, "constraints")
	if p.sees("ASSERT") {
		p.unsupported(oldForm, constraintForm)
	}
	p.expect("REQUIRE")
	c.Property = p.schemaProperty(variable, "constraints")
	switch {
	case p.sees("IS", "NOT", "NULL"):
		p.unsupported("existence constraints (IS NOT NULL) are not supported; only IS UNIQUE is")
	case p.sees("IS", "KEY"), p.sees("IS", "NODE", "KEY"):
		p.unsupported("key constraints (IS NODE KEY) are not supported; only IS UNIQUE is")
	case p.sees("::"), p.sees("IS", "::"), p.sees("IS", "TYPED"):
		p.unsupported("property type constraints are not supported; only IS UNIQUE is")
	}
	p.expect("IS")
	p.accept("NODE")
	p.expect("UNIQUE")
	p.refuseOptions()
	return c
}

// schemaName reads [name] [IF NOT EXISTS].
func (p *parser) schemaName() *CreateIndex {
	c := &CreateIndex{}
	unnamed := p.sees("FOR", "(") || p.sees("IF", "NOT") || p.sees("ON", ":") || p.sees("ON", "(")
	if !unnamed {
		c.Name = p.name("a name or FOR")
	}
	if p.accept("IF") {
		p.expect("NOT", "EXISTS")
		c.IfNotExists = true
	}
	return c
}

// schemaNode reads FOR (n:Label) into c, and returns the variable.
func (p *parser) schemaNode(c *CreateIndex, things string) string {
	p.expect("FOR")
	if p.patternAt(p.next) {
		p.unsupported("relationship %s are not supported", things)
	}
	p.expect("(")
	variable := p.variable()
	p.expect(":")
	c.Label = p.name("a label")
	p.expect(")")
	return variable.Name
}

// schemaProperty reads n.property, with or without brackets.
func (p *parser) schemaProperty(variable, things string) string {
	bracketed := p.accept("(")
	if !p.peek().isName() || p.peek().text != variable {
		p.expected("the variable " + excerpt(variable))
	}
	p.take()
	p.expect(".")
	property := p.name("the name of a property")
	if p.sees(",") {
		p.unsupported("composite %s, on more than one property, are not supported", things)
	}
	if bracketed {
		p.expect(")")
	}
	return property
}

func (p *parser) refuseOptions() {
	if p.sees("OPTIONS") {
		p.unsupported("OPTIONS of an index or a constraint are not supported")
	}
}

func (p *parser) drop() *DropIndex {
	c := &DropIndex{}
	p.expect("DROP")
	switch {
	case p.accept("CONSTRAINT"):
		c.Constraint = true
	case p.accept("INDEX"):
	default:
		p.expected("INDEX or CONSTRAINT")
	}
	if p.sees("ON", ":") || p.sees("ON", "(") {
		p.unsupported("the old form of DROP, with ON, is not supported; write DROP INDEX name or DROP CONSTRAINT name")
	}
	c.Name = p.name("a name")
	if p.accept("IF") {
		p.expect("EXISTS")
		c.IfExists = true
	}
	return c
}

func (p *parser) show() *ShowIndexes {
	c := &ShowIndexes{}
	at, command := p.here(), p.keywords(3)
	p.expect("SHOW")
	p.accept("ALL")
	switch {
	case p.accept("CONSTRAINT"), p.accept("CONSTRAINTS"):
		c.Constraint = true
	case p.accept("INDEX"), p.accept("INDEXES"):
	case p.peek().kind == wordToken:
		p.unsupportedAt(at, "the command %s is not supported; SHOW INDEXES and SHOW CONSTRAINTS are", command)
	default:
		p.expected("INDEXES or CONSTRAINTS")
	}
	if p.peek().isOneOf("YIELD", "WHERE", "BRIEF", "VERBOSE") {
		p.unsupported("%s after SHOW is not supported", strings.ToUpper(p.peek().text))
	}
	return c
}
