package syntax

import "github.com/picketdb/picket/internal/cypher/fault"

// A group is what stands between two brackets. With it the parser can tell what a bracket opens before it reads on.
// To try one reading and then another would take twice as long for each level of nesting.
type group struct {
	// closing is the index of the closing bracket, or of the endToken if there is none.
	closing int
	// lastBar is the index of the last | that is in no inner group, or zero.
	lastBar int
	// hasComma is set by a comma that is in no inner group.
	hasComma bool
}

// matchBrackets returns the group of each opening bracket. It leaves brackets that do not match for the parser to find.
func matchBrackets(tokens []token) (map[int]group, *fault.Error) {
	groups := map[int]group{}
	var open []int
	for i, t := range tokens {
		if t.isOneOf("(", "[", "{") {
			if len(open) == MaxNesting {
				return nil, nestedTooDeeply().At(t.pos())
			}
			open = append(open, i)
			groups[i] = group{closing: len(tokens) - 1}
			continue
		}
		if t.kind != symbolToken || len(open) == 0 {
			continue
		}
		innermost := open[len(open)-1]
		g := groups[innermost]
		switch t.text {
		case ")", "]", "}":
			g.closing = i
			open = open[:len(open)-1]
		case "|":
			g.lastBar = i
		case ",":
			g.hasComma = true
		}
		groups[innermost] = g
	}
	return groups, nil
}

// after returns the index that follows the group which opens at i.
func (p *parser) after(i int) int { return p.groups[i].closing + 1 }

// operandAt reports whether an expression can start at i.
func (p *parser) operandAt(i int) bool {
	t := p.token(i)
	switch {
	case t.kind == endToken:
		return false
	case t.kind == symbolToken:
		return t.isOneOf("(", "[", "{", "-", "+")
	case !t.reserved, t.isConstant(), t.isOneOf("NOT", "CASE"):
		return true
	default:
		// No variable is followed directly by a value or a plain name. So in WHERE RETURN n, it is the condition that is missing.
		return p.token(i + 1).canFollowOperand()
	}
}

func (t token) canFollowOperand() bool {
	if t.reserved {
		return !t.isConstant() && !t.isOneOf("NOT", "CASE")
	}
	return t.kind == endToken || t.kind == symbolToken
}

// seesPrefix reports whether a keyword such as NOT comes next with its operand. With none, the word is a variable.
func (p *parser) seesPrefix(keyword string) bool { return p.sees(keyword) && p.operandAt(p.next+1) }

// callAt reports whether the name of a function, with any namespace, and its bracket start at i.
func (p *parser) callAt(i int) bool {
	for p.token(i).isName() && p.token(i+1).is(".") {
		i += 2
	}
	return p.token(i).isName() && p.token(i+1).is("(")
}

// iterationAt reports whether x IN starts at i.
func (p *parser) iterationAt(i int) bool {
	return p.token(i).isName() && !p.token(i).isConstant() && p.token(i+1).is("IN")
}

// pathNameAt reports whether p = starts at i.
func (p *parser) pathNameAt(i int) bool { return p.token(i).isName() && p.token(i+1).is("=") }

func (p *parser) shortestAt(i int) bool {
	return p.token(i).isOneOf("shortestPath", "allShortestPaths") && p.token(i+1).is("(")
}

// patternAt reports whether a node and an arrow start at i, where an expression in brackets could too.
// What can be read both ways, such as (a)--(b), is a pattern.
func (p *parser) patternAt(i int) bool {
	if !p.nodeAt(i) {
		return false
	}
	i = p.after(i)
	if p.token(i).isLeftHead() {
		i++
	}
	if !p.token(i).isDash() {
		return false
	}
	i++
	couldBeDetail := true
	if p.token(i).is("[") {
		couldBeDetail = p.detailAt(i)
		i = p.after(i)
	}
	if !p.token(i).isDash() {
		return false
	}
	// No expression has ->, so that is a pattern even if the rest of it is wrong.
	return p.token(i+1).isRightHead() || (couldBeDetail && p.nodeAt(i+1))
}

// nodeAt reports whether the brackets that open at i could be a node's.
func (p *parser) nodeAt(i int) bool {
	if !p.token(i).is("(") {
		return false
	}
	i++
	if p.elementVariableAt(i) {
		i++
	}
	// Label expressions count, so that the pattern's parser gets to refuse them by name.
	for p.token(i).isOneOf(":", "&", "|", "!") || (p.token(i).is("%") && p.token(i-1).is(":")) {
		i++
		if p.token(i).isName() {
			i++
		}
	}
	switch {
	case p.token(i).is("{"):
		i = p.after(i)
	case p.token(i).kind == parameterToken:
		i++
	}
	return p.token(i).isOneOf(")", "WHERE")
}

// detailAt reports whether the square brackets that open at i could be a relationship's.
func (p *parser) detailAt(i int) bool {
	i++
	if p.elementVariableAt(i) {
		i++
	}
	return p.token(i).isOneOf("]", ":", "*", "{", "WHERE") || p.token(i).kind == parameterToken
}

// elementVariableAt reports whether i, just inside the bracket of a node or a relationship, is its variable.
func (p *parser) elementVariableAt(i int) bool {
	if p.token(i).is("WHERE") {
		return p.token(i+1).isOneOf(")", "]", ":", "*", "{", "WHERE")
	}
	return p.token(i).isName()
}
