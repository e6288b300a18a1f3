package results

import (
	"strings"

	"github.com/picketdb/picket/internal/cypher"
)

// PlanText is a plan with what a terminal would obey escaped.
func PlanText(p *cypher.Plan) string {
	var text strings.Builder
	for line := range strings.Lines(p.String()) {
		text.WriteString(printable(strings.TrimSuffix(line, "\n")) + "\n")
	}
	return text.String()
}
