package syntax

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/value"
)

func mustParse(t *testing.T, text string) *Statement {
	t.Helper()
	s, err := Parse(text)
	require.NoError(t, fault.Locate(err, text))
	return s
}

func mustParseExpr(t *testing.T, text string) Expr {
	t.Helper()
	items := mustParse(t, "RETURN "+text).Query.Parts[0][0].(*Projection).Items
	require.Len(t, items, 1, text)
	return items[0].Expr
}

func TestLiterals(t *testing.T) {
	for text, want := range map[string]value.Value{
		"nUll": nil, "TRUE": value.Bool(true), "false": value.Bool(false),
		"0": value.Int(0), "+7": value.Int(7), "- 7": value.Int(-7), "0x1e": value.Int(30), "-0o17": value.Int(-15),
		"9223372036854775807":  value.Int(math.MaxInt64),
		"-9223372036854775808": value.Int(math.MinInt64),
		"-0x8000000000000000":  value.Int(math.MinInt64),

		"1.5": value.Float(1.5), ".5": value.Float(.5), "2e3": value.Float(2000), "-.25E-1": value.Float(-.025),
		"1.5e+2": value.Float(150), "1e-999": value.Float(0),

		`''`: value.String(""), `"it's"`: value.String("it's"), `'\'\"\\\n\T\b\f\r'`: value.String("'\"\\\n\t\b\f\r"),
		`'// /*'`: value.String("// /*"), `'\u00e9a'`: value.String("éa"), `'\uD83D\uDE00\U0001F600'`: value.String("😀😀"),
	} {
		assert.Equal(t, &Literal{At: 8, Value: want}, mustParseExpr(t, text), text)
	}
}

func TestPrecedence(t *testing.T) {
	for text, bracketed := range map[string]string{
		"a OR b XOR c AND NOT d":     "a OR (b XOR (c AND (NOT d)))",
		"NOT a AND b XOR c OR d":     "(((NOT a) AND b) XOR c) OR d",
		"NOT a = b":                  "NOT (a = b)",
		"a = b IS NULL":              "a = (b IS NULL)",
		"a < b IN c":                 "a < (b IN c)",
		"a + b IN c + d":             "(a + b) IN (c + d)",
		"a + b IS NOT NULL":          "(a + b) IS NOT NULL",
		"a IN b IN c IS NULL":        "((a IN b) IN c) IS NULL",
		"a STARTS WITH b + c = d":    "(a STARTS WITH (b + c)) = d",
		"a =~ b = c ENDS WITH d":     "(a =~ b) = (c ENDS WITH d)",
		"a - b + c":                  "(a - b) + c",
		"a + b * c % d / e":          "a + (((b * c) % d) / e)",
		"a * b ^ c ^ d":              "a * ((b ^ c) ^ d)",
		"-a ^ -b":                    "(-a) ^ (-b)",
		"-3 ^ 2":                     "(-3) ^ 2",
		"-a.b[c]":                    "-((a.b)[c])",
		"a<-1":                       "a < (-1)",
		"a-1":                        "a - (1)",
		"(1)--(2)":                   "1 - (-(2))",
		"(a)--1":                     "a - (-1)",
		"(a)-[1]-(b)":                "(a - [1]) - b",
		"(a)<-(b)":                   "a < (-b)",
		"NOT a:A AND b CONTAINS 'x'": "(NOT (a:A)) AND (b CONTAINS 'x')",
	} {
		assertSameTree(t, mustParseExpr(t, bracketed), mustParseExpr(t, text), text)
	}
}

func TestChainsOfLogicAndComparisonAreFlat(t *testing.T) {
	assert.Len(t, mustParseExpr(t, "a AND b and c").(*Logical).Operands, 3)
	assert.Equal(t, []Op{Less, LessOrEqual, NotEqual}, mustParseExpr(t, "a < b <= c <> d").(*Comparison).Ops)
}

func TestWhatBracketsOpen(t *testing.T) {
	for text, want := range map[string]Expr{
		"[x IN l]":          &Comprehension{},
		"[x IN l, y]":       &ListLiteral{},
		"[x IN [1, 2] | x]": &Comprehension{},
		"[true IN l]":       &ListLiteral{},
		"[(a)-->(b)]":       &ListLiteral{},
		"[p = (a)-->(b)]":   &ListLiteral{},
		"(a)":               &Variable{},
		"(a:A)":             &HasLabels{},
		"(a {k: 1})":        &MapProjection{},
		"count {.k}":        &MapProjection{},
		"any(x)":            &Call{},
		"a.b.c(x)":          &Call{},
	} {
		assert.IsType(t, want, mustParseExpr(t, text), text)
	}
}

func TestFormsOfSubqueries(t *testing.T) {
	for text, want := range map[string]Form{
		"exists((a)-->())":             Exists,
		"EXISTS { (a) }":               Exists,
		"count { MATCH (a) }":          Count,
		"COLLECT { RETURN 1 }":         Collect,
		"(a)--(b)":                     PatternPredicate,
		"(a {k: 1})<-[r]-(:B)":         PatternPredicate,
		"[p = (a)-->() | p]":           PatternComprehension,
		"allShortestPaths((a)-[*]-())": ShortestPaths,
	} {
		assert.Equal(t, want, mustParseExpr(t, text).(*Subquery).Form, text)
	}
	match := mustParseExpr(t, "shortestPath((a)--(b))").(*Subquery).Query.Parts[0][0].(*Match)
	assert.Equal(t, &Variable{At: 8}, match.Patterns[0].Path)
}

func TestTreeOfAQueryWithItsPlaces(t *testing.T) {
	want := &Statement{Explain: true, Query: &Query{At: 9, Parts: [][]Clause{{
		&Match{At: 9, Patterns: []*Pattern{{
			At: 15,
			Nodes: []*NodePattern{
				{At: 15, Variable: &Variable{At: 16, Name: "a"}, Labels: []string{"A"}},
				{At: 31, Variable: &Variable{At: 31}},
			},
			Relationships: []*RelationshipPattern{{
				At: 20, Variable: &Variable{At: 20}, Direction: Incoming, Types: []string{"R"}, Length: &Length{Min: 2, Max: math.MaxInt},
			}},
		}}},
		&Projection{At: 34, Return: true, Items: []*Item{{
			Expr:  &Property{At: 41, Subject: &Variable{At: 42, Name: "a"}, Key: "k"},
			Text:  "(a) .k",
			Alias: &Variable{At: 56, Name: "b"},
		}}},
	}}}}
	assert.Equal(t, want, mustParse(t, "EXPLAIN MATCH (a:A)<-[:R*2..]-() RETURN (a) .k /**/ AS b"))
}

func TestCommands(t *testing.T) {
	for text, want := range map[string]Command{
		"CREATE INDEX FOR (n:L) ON (n.p)":                                 &CreateIndex{Label: "L", Property: "p"},
		"create range index `a b` if not exists for (n:L) on (n.p);":      &CreateIndex{Name: "a b", IfNotExists: true, Label: "L", Property: "p"},
		"CREATE INDEX for FOR (n:L) ON (n.p)":                             &CreateIndex{Name: "for", Label: "L", Property: "p"},
		"CREATE CONSTRAINT c FOR (n:L) REQUIRE (n.p) IS NODE UNIQUE":      &CreateIndex{Constraint: true, Name: "c", Label: "L", Property: "p"},
		"CREATE CONSTRAINT IF NOT EXISTS FOR (n:L) REQUIRE n.p IS UNIQUE": &CreateIndex{Constraint: true, IfNotExists: true, Label: "L", Property: "p"},

		"DROP INDEX i":                &DropIndex{Name: "i"},
		"DROP CONSTRAINT c IF EXISTS": &DropIndex{Constraint: true, IfExists: true, Name: "c"},
		"SHOW INDEX":                  &ShowIndexes{},
		"SHOW ALL CONSTRAINTS":        &ShowIndexes{Constraint: true},
	} {
		assert.Equal(t, &Statement{Command: want}, mustParse(t, text), text)
	}
}

func TestOperandsAreInTheOrderOfTheText(t *testing.T) {
	for text, want := range map[string]string{
		"a": "", "(a)-->({k: b})": "", "[a, b]": "a b", "{k: a}": "a", "n {.k, a}": "n.k a", "a.k": "a", "a[b]": "a b",
		"a[..b]": "a b", "a:L": "a", "-a": "a", "a + b": "a b", "a OR b OR c": "a b c", "a < b": "a b", "f(a, b)": "a b",
		"CASE WHEN a THEN b WHEN c THEN d ELSE e END": "a b c d e",
		"[x IN a | b]": "a b", "all(x IN a WHERE b)": "a b", "reduce(s = a, x IN b | c)": "a b c",
	} {
		var got []string
		for _, operand := range Operands(mustParseExpr(t, text)) {
			got = append(got, Format(*operand))
		}
		assert.Equal(t, want, strings.Join(got, " "), text)
	}
}

func TestOperandsCanBeReplaced(t *testing.T) {
	e := mustParseExpr(t, "f(a) * b")
	*Operands(*Operands(e)[0])[0] = mustParseExpr(t, "c")
	*Operands(e)[1] = mustParseExpr(t, "d + e")
	assert.Equal(t, "f(c) * (d + e)", Format(e))
}
