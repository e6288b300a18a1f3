package syntax

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/picketdb/picket/internal/cypher/fault"
)

func TestLimitOnLength(t *testing.T) {
	text := "RETURN 1" + strings.Repeat(" ", MaxLength-len("RETURN 1"))
	mustParse(t, text)
	assert.Equal(t, fault.TooLarge, refusal(t, text+" ").Class)
}

func TestLimitsOnDepth(t *testing.T) {
	for _, c := range []struct {
		start, left, middle, right string
		most                       int
	}{
		{"RETURN ", "(", "a", ")", MaxNesting},
		{"RETURN ", "[", "a", "]", MaxNesting},
		{"RETURN ", "{k: ", "a", "}", MaxNesting},
		{"RETURN ", "f(", "a", ")", MaxNesting},
		{"RETURN ", "NOT ", "a", "", MaxNesting},
		{"RETURN ", "-", "a", "", MaxNesting},
		{"RETURN ", "CASE WHEN a THEN ", "a", " END", MaxNesting},
		{"RETURN ", "[x IN ", "a", " | x]", MaxNesting},
		{"RETURN ", "EXISTS { RETURN ", "a", "}", MaxNesting},
		{"RETURN ", "(a OR b AND ", "a", ")", MaxNesting / 2},
		{"RETURN ", "({k: ", "a", "})-->()", MaxNesting / 2},
		{"RETURN ", "({k: ", "a", "})", MaxNesting / 2},
		{"", "FOREACH (x IN l | ", "DELETE x", ")", MaxNesting},
		{"RETURN ", "", "a", " + a", MaxChain},
		{"RETURN ", "", "a", " IS NULL", MaxChain},
		{"MERGE (a) ON MATCH SET a.k = ", "", "a", ".k", MaxChain},
		{"RETURN ", "(", "a", strings.Repeat(".k", MaxChain/10) + ")", 10},
		{"RETURN ", "COUNT { RETURN ", "a", "}" + strings.Repeat("^a", MaxChain/10), 10},
	} {
		text := func(n int) string { return c.start + strings.Repeat(c.left, n) + c.middle + strings.Repeat(c.right, n) }
		mustParse(t, text(c.most))
		for _, n := range []int{c.most + 1, MaxLength / 8 / len(c.left+c.right)} {
			assert.Equal(t, fault.TooLarge, refusal(t, text(n)).Class, text(1))
		}
	}
}

func TestFlatChainsHaveNoLimit(t *testing.T) {
	mustParse(t, "RETURN a"+strings.Repeat(" OR a = 1", 10*MaxChain))
}
