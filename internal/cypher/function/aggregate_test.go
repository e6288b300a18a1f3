package function

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/cypher/value"
)

// apply calls a scalar function on one row, or folds an aggregating one over all.
func apply(f *Function, env Env, rows ...[]value.Value) (value.Value, error) {
	if f.Call != nil {
		return f.Call(env, rows[0])
	}
	aggregator := f.Aggregate()
	for _, row := range rows {
		if err := aggregator.Add(env, row); err != nil {
			return nil, err
		}
	}
	return aggregator.Result()
}

func TestAggregates(t *testing.T) {
	mixed := valuesOf(t, "b", 2, []int{9}, 0.5)
	for _, c := range []struct {
		name     string
		column   value.List
		fraction value.Value
		want     string
	}{
		{"count", mixed, nil, "4"},
		{"collect", nil, nil, "[]"},
		{"collect", mixed, nil, "['b', 2, [9], 0.5]"},
		{"min", mixed, nil, "[9]"},
		{"max", mixed, nil, "2"},
		{"max", nil, nil, "null"},
		{"sum", nil, nil, "0"},
		{"sum", valuesOf(t, 1, 2.0), nil, "3.0"},
		{"sum", mixed, nil, badKind},
		{"sum", valuesOf(t, math.MaxInt64, 1), nil, "ArithmeticError/IntegerOverflow"},
		{"avg", nil, nil, "null"},
		{"avg", valuesOf(t, 1, 2), nil, "1.5"},
		{"stDev", valuesOf(t, 7), nil, "0.0"},
		{"stDev", valuesOf(t, 1e9+1, 1e9+2, 1e9+3), nil, "1.0"},
		{"stDevP", valuesOf(t, 1, 5), nil, "2.0"},
		{"percentileCont", valuesOf(t, 8, 0), value.Float(0.25), "2.0"},
		{"percentileCont", nil, nil, "null"},
		{"percentileDisc", valuesOf(t, 4, 3, 2, 1), value.Float(0.5), "2"},
		{"percentileDisc", valuesOf(t, 4, 3), value.Int(0), "3"},
		{"percentileDisc", valuesOf(t, 1), value.Float(math.NaN()), badRange},
		{"percentileDisc", valuesOf(t, 1), nil, badKind},
	} {
		f := find(t, c.name)
		var rows [][]value.Value
		for _, v := range c.column {
			rows = append(rows, []value.Value{v, c.fraction}[:len(f.Takes)])
		}
		assert.Equal(t, c.want, outcome(apply(f, &testEnv{}, rows...)), "%s of %s", c.name, value.Format(c.column))
	}
}

func TestAggregatesHoldWhatTheyKeep(t *testing.T) {
	var rows [][]value.Value
	for _, text := range []string{"a", "b", "c", strings.Repeat("d", 1000), "e"} {
		rows = append(rows, valuesOf(t, text))
	}
	for name, want := range map[string]int{"count": 0, "collect": 5, "max": 2} {
		var env testEnv
		_, err := apply(find(t, name), &env, rows...)
		require.NoError(t, err)
		assert.Equal(t, want, env.holds, name)
	}
}
