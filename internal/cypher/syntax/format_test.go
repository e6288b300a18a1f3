package syntax

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
)

// canonical statements are formatted as they are written.
var canonical = []string{
	"OPTIONAL MATCH p = (a:A:B {k: 1})-[r:R|S*2..3 {k: $v}]->(b $props), (c)<--()--(d) WHERE a.k > 1 RETURN *, a",
	"MATCH (a WHERE a.k)-[r WHERE r.k]-({k: 1} WHERE true)-[WHERE (x)]-(WHERE ({k: true}.k)) RETURN a",
	"MATCH ()-[*]-()-[*2]-()-[*0..]-()-[*3..1]-() RETURN 1",
	"MATCH p = shortestPath((a)-[*]->(b)), allShortestPaths((a)--(b)) RETURN shortestPath((a)--(b))",
	"UNWIND $0 AS x WITH DISTINCT x AS y ORDER BY y DESC, x SKIP 1 LIMIT 2 WHERE y RETURN count(*), sum(DISTINCT y)",
	"RETURN 1 AS a UNION ALL RETURN 2 AS a UNION ALL RETURN 3 AS a",
	"CREATE index = (a)-[:R]->(b) SET a.k = 1, a = {}, a += $m, a:A:B REMOVE a:A, a.k DETACH DELETE a, b DELETE c",
	"MERGE (a) ON CREATE SET a.k = 1 ON MATCH SET a.k = 2 FOREACH (x IN l | CREATE (b) FOREACH (y IN x | SET b.k = y))",
	"RETURN [x IN l WHERE x:A | x], [x IN l], [(x IN l)], [p = (a)-[:R|S]->(b) WHERE b:B | p], none(x IN l WHERE x)",
	"RETURN reduce(s = 0, x IN l | s + x), CASE a WHEN 1 THEN 2 ELSE 3 END, CASE WHEN a THEN b END",
	"RETURN l[0], l[1..2], l[..-1], l[a..], l[..], n {.*, .a, b: 1}, n {}, `count` {a: 1}",
	"RETURN -(1), -(-a), (1).k, 1.0, 1e+21, -0.0, 'a\\'\\n\\u0000', (a:A):B, a - (b - c), (a AND b) AND c, (a < b) = c",
	"RETURN NOT (a)-->(b), ((a)--(b)) - -c, EXISTS { MATCH (a) WHERE COUNT { MATCH (b) } > 1 }, COLLECT { RETURN 1 UNION RETURN 2 }",
	"RETURN `a b`, `a``b`, $`a b`, `null`, `all`(x IN l), {``: 1, null: 2}, n.`1`, n.end, n:Match, données",
}

// rewritten statements have another canonical text.
var rewritten = map[string]string{
	"\ufeffCYPHER 5 runtime=slotted return 1 ; // done":    "RETURN 1",
	"EXPLAIN CYPHER planner=cost RETURN/* a\n*/1//":        "RETURN 1",
	"MATCH ((a:A&B)<-[:R|:S*..2]->(b)) RETURN a":           "MATCH (a:A:B)-[:R|S*1..2]-(b) RETURN a",
	"MATCH (a)-[]->()-[*..]-()—[r]—＞(b) RETURN a":          "MATCH (a)-->()-[*]-()-[r]->(b) RETURN a",
	"RETURN a ORDER BY a ASCENDING, b descending OFFSET 1": "RETURN a ORDER BY a, b DESC SKIP 1",
	"SET (n).a = 1 REMOVE n.b":                             "SET n.a = 1 SET n.b = null",
	"RETURN exists(n.k), toUpper(a), Date.Truncate()":      "RETURN n.k IS NOT NULL, toupper(a), date.truncate()",
	"RETURN exists((a)-->()), exists { (a), (b) WHERE c }": "RETURN EXISTS { MATCH (a)-->() }, EXISTS { MATCH (a), (b) WHERE c }",
	"RETURN n {a, b: n.b}":                                 "RETURN n {a: a, .b}",

	"MERGE (a) ON MATCH SET a:A ON CREATE SET a:B ON MATCH SET a:C": "MERGE (a) ON CREATE SET a:B ON MATCH SET a:A, a:C",

	"MATCH (match:Return)-[in:IN]->(where {set: 1}) RETURN match": "MATCH (`match`:Return)-[`in`:IN]->(`where` {set: 1}) RETURN `match`",
	"WITH end AS order RETURN order ORDER BY order LIMIT limit":   "WITH `end` AS `order` RETURN `order` ORDER BY `order` LIMIT `limit`",
	"RETURN distinct AS not, not IS NULL, case.k, count, all":     "RETURN `distinct` AS `not`, `not` IS NULL, `case`.k, count, all",
	"RETURN CASE end WHEN 1 THEN end END":                         "RETURN CASE `end` WHEN 1 THEN `end` END",
}

func formatQuery(q *Query) string {
	var w writer
	w.query(q)
	return w.String()
}

func TestCanonicalText(t *testing.T) {
	for _, text := range canonical {
		assert.Equal(t, text, formatQuery(mustParse(t, text).Query))
	}
	for text, want := range rewritten {
		assert.Equal(t, want, formatQuery(mustParse(t, text).Query))
	}
}

func TestFormatPattern(t *testing.T) {
	match := mustParse(t, "MATCH p=( a :A{k:1} ) <-[ :R * 2 ]- ()").Query.Parts[0][0].(*Match)
	assert.Equal(t, "p = (a:A {k: 1})<-[:R*2]-()", FormatPattern(match.Patterns[0]))
}

func TestQuoteName(t *testing.T) {
	for name, want := range map[string]string{"a_1": "a_1", "Order": "Order", "é": "é", "": "``", "1a": "`1a`", "a-b": "`a-b`", "a`b": "`a``b`"} {
		assert.Equal(t, want, QuoteName(name))
	}
}

// assertSameTree compares two trees but for how they were written, which it erases.
func assertSameTree(t *testing.T, want, got Expr, text string) {
	t.Helper()
	eraseSpelling(reflect.ValueOf(want))
	eraseSpelling(reflect.ValueOf(got))
	assert.Equal(t, want, got, text)
}

func eraseSpelling(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		eraseSpelling(v.Elem())
	case reflect.Slice:
		for _, element := range v.Seq2() {
			eraseSpelling(element)
		}
	case reflect.Struct:
		for field, content := range v.Fields() {
			if field.Name == "At" || field.Name == "Text" {
				content.SetZero()
			}
			eraseSpelling(content)
		}
	default:
	}
}
