package function

import (
	"crypto/rand"
	"fmt"

	"github.com/picketdb/picket/internal/cypher/value"
)

var scalarFunctions = []*Function{
	{Name: "coalesce", Takes: []value.Kind{value.AnyKind}, Variadic: true, Returns: value.AnyKind, Call: coalesce},
	{Name: "nullIf", Takes: []value.Kind{value.AnyKind, value.AnyKind}, Returns: value.AnyKind, Call: nullIf},
	{Name: "exists", Takes: []value.Kind{value.AnyKind}, Returns: value.BoolKind, Call: exists},
	nullary(Function{Name: "timestamp", Returns: value.IntKind}, func(env Env) value.Value { return value.Int(env.StartedAt()) }),
	nullary(Function{Name: "randomUUID", Returns: value.StringKind, Random: true}, randomUUID),
}

func coalesce(_ Env, args []value.Value) (value.Value, error) {
	for _, arg := range args {
		if arg != nil {
			return arg, nil
		}
	}
	return nil, nil
}

func nullIf(_ Env, args []value.Value) (value.Value, error) {
	if value.Equal(args[0], args[1]) == value.Bool(true) {
		return nil, nil
	}
	return args[0], nil
}

// exists is for a property. With a pattern, it is a subquery and not a call.
func exists(_ Env, args []value.Value) (value.Value, error) {
	return value.Bool(args[0] != nil), nil
}

// randomUUID is of version 4, in the variant of RFC 9562.
func randomUUID(Env) value.Value {
	var id [16]byte
	rand.Read(id[:])
	id[6] = id[6]&0x0f | 0x40
	id[8] = id[8]&0x3f | 0x80
	return value.String(fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]))
}
