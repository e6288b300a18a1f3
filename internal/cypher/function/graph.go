package function

import (
	"maps"

	"github.com/picketdb/picket/internal/cypher/value"
)

var graphFunctions = []*Function{
	unary("id", value.EntityKind, value.IntKind, func(v value.Value) (value.Value, error) { return value.Int(idOf(v).Number()), nil }),
	unary("elementId", value.EntityKind, value.StringKind, func(v value.Value) (value.Value, error) { return value.String(idOf(v)), nil }),
	unary("labels", value.NodeKind, value.ListKind, labels),
	unary("keys", value.MapKind|value.EntityKind, value.ListKind, keys),
	unary("properties", value.MapKind|value.EntityKind, value.MapKind, properties),
	unaryOf("type", value.StringKind, func(r *value.Relationship) value.Value { return value.String(r.Type) }),
	unaryOf("startNode", value.NodeKind, func(r *value.Relationship) value.Value { return r.Start }),
	unaryOf("endNode", value.NodeKind, func(r *value.Relationship) value.Value { return r.End }),
	unaryOf("nodes", value.ListKind, func(p *value.Path) value.Value { return listOf(p.Nodes) }),
	unaryOf("relationships", value.ListKind, func(p *value.Path) value.Value { return listOf(p.Relationships) }),
	unaryOf("length", value.IntKind, func(p *value.Path) value.Value { return value.Int(len(p.Relationships)) }),
}

func idOf(entity value.Value) value.ID {
	if node, ok := entity.(*value.Node); ok {
		return node.ID
	}
	return entity.(*value.Relationship).ElementID()
}

func labels(node value.Value) (value.Value, error) {
	names, err := value.Labels(node.(*value.Node))
	if err != nil {
		return nil, err
	}
	return listOfStrings(names), nil
}

func keys(subject value.Value) (value.Value, error) {
	m, err := value.Properties(subject)
	if err != nil {
		return nil, err
	}
	return listOfStrings(m.Keys()), nil
}

func properties(subject value.Value) (value.Value, error) {
	m, err := value.Properties(subject)
	if err != nil {
		return nil, err
	}
	// The result stays as it is when the statement goes on to set a property.
	snapshot := make(value.Map, len(m))
	maps.Copy(snapshot, m)
	return snapshot, nil
}
