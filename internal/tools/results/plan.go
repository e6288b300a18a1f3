package results

import (
	"strings"

	"github.com/picketdb/picket/internal/cypher"
)

// A Plan is what EXPLAIN gives, with its names in JSON.
type Plan struct {
	Operator string `json:"operator"`
	Details  string `json:"details"`
	Children []Plan `json:"children"`
}

// NewPlan copies the engine's plan.
func NewPlan(from *cypher.Plan) Plan {
	p := Plan{Operator: from.Operator, Details: from.Details}
	for _, child := range from.Children {
		p.Children = append(p.Children, NewPlan(child))
	}
	return p
}

// String has a line for each operator. Those that give it its rows are indented below it.
func (p Plan) String() string {
	var tree strings.Builder
	p.write(&tree, "")
	return tree.String()
}

func (p Plan) write(tree *strings.Builder, indent string) {
	tree.WriteString(indent + printable(strings.TrimSpace(p.Operator+" "+p.Details)) + "\n")
	for _, child := range p.Children {
		child.write(tree, indent+"  ")
	}
}
