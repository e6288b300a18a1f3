package results_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/cypher"
	"github.com/picketdb/picket/internal/cypher/value"
	"github.com/picketdb/picket/internal/tools/results"
)

func oneRow(columns []string, row ...value.Value) *cypher.Result {
	return &cypher.Result{Columns: columns, Rows: func(yield func([]value.Value, error) bool) { yield(row, nil) }}
}

func TestJSONKeepsEachValue(t *testing.T) {
	var out strings.Builder
	numbers := value.List{value.Int(math.MaxInt64), value.Float(1), value.Float(1e300), value.Float(math.NaN()), value.Float(math.Inf(-1))}
	texts := value.Map{"b": value.String("\xff"), "a": value.Bytes{0}, "c": value.List(nil), "\xfe": value.String("<\n")}
	require.NoError(t, results.WriteJSON(&out, oneRow([]string{"z", "a", "n", "null"}, numbers, texts, &value.Node{ID: "1"}, nil)))
	want := `{"z":[9223372036854775807,1.0,1.0E300,"NaN","-Infinity"],"a":{"a":{"base64":"AA=="},"b":{"base64":"/w=="},"c":[],"�":"<\n"},` +
		`"n":{"id":"1","labels":[],"properties":{}},"null":null}` + "\n"
	require.Equal(t, want, out.String())
}

func TestATableGivesATerminalNoOrders(t *testing.T) {
	var out strings.Builder
	_, err := results.WriteTable(&out, oneRow([]string{"a\nb"}, value.Map{"\x1b[2J": value.String("\u009b\u202e\xff")}))
	require.NoError(t, err)
	require.Regexp(t, `\A([ -~\x{FFFD}]+\n){3}\z`, out.String())
}

func TestATableStreamsAndKeepsTheRowsBeforeAnError(t *testing.T) {
	var out strings.Builder
	failure := errors.New("the rows end here")
	result := &cypher.Result{Columns: []string{"n"}, Rows: func(yield func([]value.Value, error) bool) {
		for i := range 2000 {
			yield([]value.Value{value.Int(i)}, nil)
		}
		require.True(t, strings.HasSuffix(out.String(), "\n1999\n"), "no row is held back by now")
		yield(nil, failure)
	}}
	rows, err := results.WriteTable(&out, result)
	require.ErrorIs(t, err, failure)
	require.Equal(t, 2000, rows)
}
