package results

import (
	"cmp"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// Changes is the engine's count of what a statement has written, with its names in JSON.
type Changes struct {
	NodesCreated         int `json:"nodes_created,omitzero"`
	NodesDeleted         int `json:"nodes_deleted,omitzero"`
	RelationshipsCreated int `json:"relationships_created,omitzero"`
	RelationshipsDeleted int `json:"relationships_deleted,omitzero"`
	PropertiesSet        int `json:"properties_set,omitzero"`
	LabelsAdded          int `json:"labels_added,omitzero"`
	LabelsRemoved        int `json:"labels_removed,omitzero"`
	IndexesAdded         int `json:"indexes_added,omitzero"`
	IndexesRemoved       int `json:"indexes_removed,omitzero"`
	ConstraintsAdded     int `json:"constraints_added,omitzero"`
	ConstraintsRemoved   int `json:"constraints_removed,omitzero"`
}

// String is such as "created 2 nodes, set 1 property".
func (c Changes) String() string {
	var parts []string
	note := func(verb string, count int, one, several string) {
		if count > 0 {
			parts = append(parts, verb+" "+english.Plural(count, one, several))
		}
	}
	note("created", c.NodesCreated, "node", "nodes")
	note("deleted", c.NodesDeleted, "node", "nodes")
	note("created", c.RelationshipsCreated, "relationship", "relationships")
	note("deleted", c.RelationshipsDeleted, "relationship", "relationships")
	note("set", c.PropertiesSet, "property", "properties")
	note("added", c.LabelsAdded, "label", "labels")
	note("removed", c.LabelsRemoved, "label", "labels")
	note("added", c.IndexesAdded, "index", "indexes")
	note("removed", c.IndexesRemoved, "index", "indexes")
	note("added", c.ConstraintsAdded, "constraint", "constraints")
	note("removed", c.ConstraintsRemoved, "constraint", "constraints")
	return cmp.Or(strings.Join(parts, ", "), "changed nothing")
}
