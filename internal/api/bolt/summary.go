package bolt

import (
	"time"

	"github.com/picketdb/picket/internal/cypher"
	"github.com/picketdb/picket/internal/cypher/value"
)

func summaryOf(statement *cypher.Statement, found *cypher.Result) value.Map {
	summary := value.Map{"type": typeOf(statement, found)}
	if stats := statsOf(found.Changes); len(stats) > 0 {
		stats["contains-updates"] = value.Bool(true)
		summary["stats"] = stats
	}
	if found.Plan != nil {
		summary["plan"] = planOf(found.Plan)
	}
	return summary
}

func typeOf(statement *cypher.Statement, found *cypher.Result) value.String {
	switch {
	case statement.ChangesSchema():
		return "s"
	case !statement.Writes():
		return "r"
	case len(found.Columns) == 0:
		return "w"
	default:
		return "rw"
	}
}

// statsOf leaves out the counts that are zero.
func statsOf(c cypher.Changes) value.Map {
	stats := value.Map{}
	for name, count := range map[string]int{
		"nodes-created": c.NodesCreated, "nodes-deleted": c.NodesDeleted,
		"relationships-created": c.RelationshipsCreated, "relationships-deleted": c.RelationshipsDeleted,
		"properties-set": c.PropertiesSet, "labels-added": c.LabelsAdded, "labels-removed": c.LabelsRemoved,
		"indexes-added": c.IndexesAdded, "indexes-removed": c.IndexesRemoved,
		"constraints-added": c.ConstraintsAdded, "constraints-removed": c.ConstraintsRemoved,
	} {
		if count != 0 {
			stats[name] = value.Int(count)
		}
	}
	return stats
}

func planOf(p *cypher.Plan) value.Map {
	children := make(value.List, len(p.Children))
	for i, child := range p.Children {
		children[i] = planOf(child)
	}
	return value.Map{
		"operatorType": value.String(p.Operator), "args": value.Map{"Details": value.String(p.Details)},
		"identifiers": value.List{}, "children": children,
	}
}

func listOf(texts []string) value.List {
	list := make(value.List, len(texts))
	for i, text := range texts {
		list[i] = value.String(text)
	}
	return list
}

func millisecondsSince(t time.Time) value.Int { return value.Int(time.Since(t).Milliseconds()) }
