package syntax

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/cypher/fault"
)

// placeMark stands in a statement where its error should point.
const placeMark = "▶"

var mistakes = []struct{ text, detail, message string }{
	{"▶", unexpectedSyntax, "expected a clause such as MATCH, CREATE or RETURN, but found the end"},
	{"MATCH (n) ▶RETRUN n", unexpectedSyntax, `expected a clause or the end of the statement, but found "RETRUN"`},
	{"MATCH (n ▶RETURN n", unexpectedSyntax, `expected ")", but found "RETURN"`},
	{"MATCH (n) WHERE ▶RETURN n", unexpectedSyntax, "expected an expression"},
	{"MATCH (▶``)", unexpectedSyntax, "expected a variable"},
	{"RETURN 1 +▶\n\n", unexpectedSyntax, "expected an expression"},
	{"RETURN 1; ▶RETURN 2", unexpectedSyntax, "second statement"},
	{"RETURN 1 ▶WHERE true", unexpectedSyntax, "WHERE"},
	{"RETURN 1 ▶!= 2", unexpectedSyntax, "write <>"},
	{"RETURN a = ▶NOT b", unexpectedSyntax, "brackets"},
	{"RETURN [1, ▶]", unexpectedSyntax, "expected an expression"},
	{"RETURN [1▶)", unexpectedSyntax, `expected "," or "]"`},
	{"RETURN {▶1a: 1}", unexpectedSyntax, "name of a property"},
	{"RETURN {a▶.b: 1}", unexpectedSyntax, `expected ":"`},
	{"RETURN 12▶#3", unexpectedSyntax, `"#"`},
	{"RETURN sum(▶*)", unexpectedSyntax, "expected an expression"},
	{"RETURN exists(▶n)", unexpectedSyntax, "a property or a pattern"},
	{"RETURN any(x IN l▶)", unexpectedSyntax, "expected WHERE"},
	{"RETURN CASE a ▶END", unexpectedSyntax, "expected WHEN"},
	{"RETURN ▶'a\\'", unexpectedSyntax, "close this string"},
	{"RETURN ▶`a``", unexpectedSyntax, "close this name"},
	{"RETURN 1 ▶/*/", unexpectedSyntax, "close this comment"},
	{`RETURN '▶\d'`, unexpectedSyntax, `write \\`},
	{"RETURN '▶\xff'", unexpectedSyntax, "UTF-8"},
	{"RETURN ▶\x1b", unexpectedSyntax, `"\x1b"`},
	{"SET ▶1 = 2", unexpectedSyntax, "to set"},
	{"REMOVE ▶n", unexpectedSyntax, "to remove"},
	{"CREATE INDEX FOR (n:L) ON (▶m.p)", unexpectedSyntax, `the variable "n"`},
	{"RETURN ▶9223372036854775808", integerOverflow, "64 bits"},
	{"RETURN ▶-9223372036854775809", integerOverflow, "64 bits"},
	{"RETURN 1 -▶9223372036854775808", integerOverflow, "64 bits"},
	{"RETURN ▶2e308", floatingPointOverflow, "64 bits"},
	{"RETURN ▶12ab", invalidNumberLiteral, "expected a number"},
	{"RETURN ▶0o8", invalidNumberLiteral, "expected a number"},
	{"RETURN ▶010", invalidNumberLiteral, "0o"},
	{`RETURN '▶\u12'`, invalidUnicodeLiteral, "four hexadecimal digits"},
	{`RETURN '▶\uD83Dabcd'`, invalidUnicodeLiteral, "a Unicode character"},
	{`RETURN '▶\U00110000'`, invalidUnicodeLiteral, "a Unicode character"},
	{"RETURN 2 ▶— 1", invalidUnicodeCharacter, "U+2014"},
	{"MATCH ()-[:R▶..3]-()", invalidRelationshipPattern, `expected "*"`},
	{"MATCH ()-[*1..▶-1]-()", invalidRelationshipPattern, "not negative"},
	{"MATCH ()-[*▶1.5]-()", invalidRelationshipPattern, "whole number"},
	{"RETURN 1 UNION RETURN 2 ▶UNION ALL RETURN 3", invalidClauseComposition, "cannot be mixed"},
}

// unsupported has what the message about each statement must name.
var unsupported = map[string]string{
	"▶CALL db.labels()":                      "db.labels",
	"MATCH (n) ▶CALL { RETURN 1 }":           "CALL subqueries",
	"MATCH (n) ▶OPTIONAL CALL (n) {}":        "CALL subqueries",
	"▶LOAD CSV FROM 'a' AS row":              "LOAD CSV",
	"▶PROFILE RETURN 1":                      "PROFILE",
	"▶USE other RETURN 1":                    "USE",
	"MATCH ▶((a)-->(b)){1,3}":                "quantified path",
	"MATCH (s) ▶((a)-->(b))+ (e)":            "quantified path",
	"MATCH (a)-[:R]->▶+(b)":                  "quantified path",
	"MATCH p = ▶ANY SHORTEST (a)-->(b)":      "ANY SHORTEST",
	"MATCH (n:A) ▶USING INDEX n:A(k)":        "USING",
	"MATCH (n:A▶|B)":                         "label expressions with |",
	"MATCH (n:▶%)":                           "label expressions with %",
	"MATCH ()-[:▶!R]-()":                     "label expressions with !",
	"RETURN [x IN l WHERE x:A▶|B | x]":       "label expressions with |",
	"RETURN [x IN l | x:A▶|B]":               "label expressions with |",
	"RETURN a ▶IS NOT :: INTEGER":            "type predicates",
	"SET ▶n[k] = 1":                          "computed name",
	"CREATE INDEX ▶ON :L(p)":                 indexForm,
	"CREATE CONSTRAINT ▶ON (n:L) ASSERT":     constraintForm,
	"DROP INDEX ▶ON :L(p)":                   "DROP INDEX name",
	"CREATE INDEX FOR (n:L) ON (n.a▶, n.b)":  "composite indexes",
	"CREATE INDEX FOR ▶()-[r:R]-() ON (r.p)": "relationship indexes",
	"▶CREATE vector INDEX v":                 "VECTOR indexes",
	"▶SHOW DATABASES":                        "SHOW DATABASES",
	"SHOW INDEXES ▶YIELD name":               "YIELD",
	"▶CREATE USER u":                         "CREATE USER",
	"▶DROP DATABASE d":                       "DROP DATABASE",
	"▶GRANT ROLE r TO u":                     "GRANT ROLE",

	"CREATE CONSTRAINT FOR (n:L) REQUIRE n.p ▶IS NOT NULL": "existence constraints",
	"CREATE CONSTRAINT FOR (n:L) REQUIRE n.p ▶IS NODE KEY": "key constraints",
	"CREATE CONSTRAINT FOR (n:L) REQUIRE n.p ▶IS :: FLOAT": "type constraints",
}

func refusal(t *testing.T, text string) *fault.Error {
	t.Helper()
	_, err := Parse(text)
	var e *fault.Error
	require.ErrorAs(t, err, &e, excerpt(text))
	return e
}

func assertRefused(t *testing.T, marked string, class fault.Class, detail, message string) {
	t.Helper()
	before, after, _ := strings.Cut(marked, placeMark)
	e := refusal(t, before+after)
	assert.Equal(t, class, e.Class, marked)
	assert.Equal(t, detail, e.Detail, marked)
	assert.Equal(t, fault.Pos(len(before)+1), e.Pos, marked)
	assert.Contains(t, e.Message, message, marked)
}

func TestAMistakeShowsItsPlaceAndCause(t *testing.T) {
	for _, c := range mistakes {
		assertRefused(t, c.text, fault.Syntax, c.detail, c.message)
	}
}

func TestWhatIsUnsupportedIsRefusedByName(t *testing.T) {
	for text, name := range unsupported {
		assertRefused(t, text, fault.Unsupported, "", name)
	}
}
