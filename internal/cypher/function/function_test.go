package function

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/picketdb/picket/internal/cypher/value"
)

const (
	badKind  = "TypeError/InvalidArgumentValue"
	badRange = "ArgumentError/NumberOutOfRange"
	noRoom   = "no room"
)

var (
	ada   = &value.Node{ID: "a", Labels: []string{"B", "A"}, Properties: value.Map{"k": value.Int(1), "j": value.Int(2)}}
	gone  = &value.Node{ID: "g", Deleted: true}
	knows = &value.Relationship{ID: "r", Type: "T", Start: ada, End: gone, Deleted: true}
	path  = &value.Path{Nodes: []*value.Node{ada, gone}, Relationships: []*value.Relationship{knows}}
)

type testEnv struct{ room, holds int }

func (e *testEnv) Allow(bytes int) error {
	if bytes > e.room {
		return errors.New(noRoom)
	}
	return nil
}

func (e *testEnv) Hold(value.Value) error {
	e.holds++
	return nil
}

func (*testEnv) StartedAt() int64 { return 1234 }

func valuesOf(t *testing.T, items ...any) value.List {
	t.Helper()
	list := make(value.List, len(items))
	for i, item := range items {
		v, ok := item.(value.Value)
		if !ok {
			var err error
			v, err = value.FromGo(item)
			require.NoError(t, err)
		}
		list[i] = v
	}
	return list
}

func find(t require.TestingT, name string) *Function {
	f, err := Lookup(strings.ToLower(name))
	require.NoError(t, err)
	return f
}

// expecter returns a check that a call has an outcome.
func expecter(t *testing.T) func(want, name string, args ...any) {
	return func(want, name string, args ...any) {
		t.Helper()
		assert.Equal(t, want, outcome(find(t, name).Call(&testEnv{room: 1 << 20}, valuesOf(t, args...))), "%s%v", name, args)
	}
}

func TestGraphAndListFunctions(t *testing.T) {
	expect := expecter(t)
	expect("['B', 'A']", "labels", ada)
	expect("['j', 'k']", "keys", ada)
	expect("{j: 2, k: 1}", "properties", ada)
	expect("EntityNotFound/DeletedEntityAccess", "labels", gone)
	expect("EntityNotFound/DeletedEntityAccess", "keys", knows)
	expect("'T'", "type", knows)
	expect("'g'", "elementId", gone)
	expect("()", "endNode", knows)
	expect("[[:T]]", "relationships", path)
	expect("1", "length", path)
	expect(badKind, "type", ada)
	expect("null", "nodes", nil)
	expect("null", "head", []int{})
	expect("2", "last", []int{1, 2})
	expect("[]", "tail", []int{})
	expect("[2, 1]", "reverse", []int{1, 2})
	expect("true", "isEmpty", value.Map{})
	expect("[5, 2]", "range", 5, 0, -3)
	expect("[]", "range", 1, 0)
	expect("[-9223372036854775808, -1, 9223372036854775806]", "range", math.MinInt64, math.MaxInt64, math.MaxInt64)
	expect("[0, -9223372036854775808]", "range", 0, math.MinInt64, math.MinInt64)
	expect(noRoom, "range", math.MinInt64, math.MaxInt64)
	expect(badRange, "range", 1, 2, 0)
	expect("ArgumentError/InvalidArgumentType", "range", 1, 2.0)
	expect("false", "coalesce", nil, false, 1)
	expect("null", "nullIf", 1, 1.0)
	expect("[1]", "nullIf", []int{1}, nil)
	expect("false", "exists", nil)
	expect("1234", "timestamp")
}

func TestStringFunctions(t *testing.T) {
	expect := expecter(t)
	expect("3", "size", "é😀a")
	expect("'a😀é'", "reverse", "é😀a")
	expect("'é😀'", "left", "é😀a", 2)
	expect("'😀a'", "right", "é😀a", 2)
	expect("'ab'", "right", "ab", math.MaxInt64)
	expect("'😀'", "substring", "é😀a", 1, 1)
	expect("''", "substring", "ab", 5)
	expect("null", "left", nil, nil)
	expect(badKind, "left", "a", nil)
	expect(badRange, "substring", "a", 0, -1)
	expect("'a '", "ltrim", "\t a ")
	expect("'a'", "btrim", "xéaéx", "éx")
	expect("'É'", "toUpper", "é")
	expect("'-a-é-'", "replace", "aé", "", "-")
	expect(noRoom, "replace", strings.Repeat("a", 2000), "a", strings.Repeat("b", 2000))
	expect("['a', '', 'b', '']", "split", "a,,b,", ",")
	expect("['a', 'b', 'c']", "split", "a,b;c", []string{";", ","})
	expect("['a', 'é']", "split", "aé", "")
	expect(noRoom, "split", strings.Repeat(",", 100_000), ",")
}

func TestConversions(t *testing.T) {
	expect := expecter(t)
	expect("[true, null, false, null]", "toBooleanList", []any{" TRUE ", "yes", 0, 1.0})
	expect("[-2, 9007199254740993, 0, 1500, 1, null, null]", "toIntegerList", []any{-2.9, "9007199254740993.7", "-.5", "1.5e3", true, "", "1_0"})
	expect("[1.0, 0.5, NaN, null, null, null]", "toFloatList", []any{1, ".5", "NaN", "inf", "0x1p2", true})
	expect("['1.0', 'true', null, null]", "toStringList", []any{1.0, true, nil, []int{}})
	expect(badRange, "toInteger", "9223372036854775808")
	expect(badRange, "toInteger", 1e19)
	expect("null", "toIntegerOrNull", 1e19)
	expect(badKind, "toFloat", true)
	expect(badKind, "toString", ada)
}

func TestMathFunctions(t *testing.T) {
	expect := expecter(t)
	expect("3", "abs", -3)
	expect("ArithmeticError/IntegerOverflow", "abs", math.MinInt64)
	expect("-1", "sign", -0.1)
	expect("2.0", "ceil", 1.2)
	expect("NaN", "sqrt", -1)
	expect("3.0", "log10", 1000)
	expect("15.0", "log10", 1e15)
	expect("180.0", "degrees", math.Pi)
	expect("Infinity", "cot", 0)
	expect("3.0", "round", 2.5)
	expect("-1.0", "round", -1.5)
	expect("0.0", "round", 0.49999999999999994)
	expect("-1.6", "round", -1.55, 1)
	expect("2.68", "round", 2.675, 2)
	expect("1.5", "round", 1.5, math.MaxInt64)
	expect("-Infinity", "round", math.Inf(-1))
	for mode, want := range map[string]string{
		"UP": "-1.3", "DOWN": "-1.2", "CEILING": "-1.2", "FLOOR": "-1.3", "HALF_UP": "-1.3", "HALF_DOWN": "-1.2", "HALF_EVEN": "-1.2",
		"SIDEWAYS": "ArgumentError/InvalidArgumentValue",
	} {
		expect(want, "round", -1.25, 1, mode)
	}
}

func TestLookupNamesWhatIsMissing(t *testing.T) {
	for name, want := range map[string][2]string{
		"tostrnig":      {"SyntaxError/UnknownFunction", "did you mean toString()"},
		"foo":           {"SyntaxError/UnknownFunction", `no function "foo"`},
		"date.truncate": {"Unsupported/", "temporal"},
		"point":         {"Unsupported/", "spatial"},
		"apoc.coll.sum": {"Unsupported/", "apoc.coll.sum"},
	} {
		_, err := Lookup(name)
		assert.Equal(t, want[0], outcome(nil, err))
		assert.ErrorContains(t, err, want[1])
	}
}

func TestRangeNeedsNoList(t *testing.T) {
	numbers, err := Range(valuesOf(t, 7, math.MaxInt64))
	require.NoError(t, err)
	for first := range numbers {
		assert.Equal(t, value.Int(7), first)
		break
	}
	numbers, err = Range(valuesOf(t, 7, nil))
	require.NoError(t, err)
	assert.Empty(t, slices.Collect(numbers))
}

func TestMatcherMatchesWholeStrings(t *testing.T) {
	var m Matcher
	for _, c := range []struct{ pattern, want string }{
		{"a", "false"}, {"b", "false"}, {"a|ab", "true"}, {"a.*?", "true"}, {"(?i)AB", "true"}, {`\Qab`, "true"}, {"", "false"},
		{"a)|(b", "ArgumentError/InvalidArgumentValue"},
	} {
		assert.Equal(t, c.want, outcome(m.Match(value.String("ab"), value.String(c.pattern))), c.pattern)
	}
	assert.Equal(t, "null", outcome(m.Match(value.Int(1), value.String("1"))))
}

func TestEveryFunctionReturnsWhatItDeclaresOrAnError(t *testing.T) {
	anything := rapid.SampledFrom(valuesOf(t,
		nil, true, 0, 1, -1, math.MaxInt64, math.MinInt64, 0.5, -1e300, math.NaN(), math.Inf(1), "", "é\xff", "UP", "1e999",
		[]byte{1}, []any{}, []any{"", nil}, []any{1}, value.Map{}, ada, gone, knows, path,
	))
	rapid.Check(t, func(t *rapid.T) {
		for _, name := range Names() {
			f := find(t, name)
			args := rapid.SliceOfN(anything, len(f.Takes)-f.Optional, len(f.Takes)).Draw(t, name)
			result, err := apply(f, &testEnv{room: math.MaxInt}, args)
			if err == nil && result != nil {
				require.NotZero(t, result.Kind()&f.Returns, name)
			}
		}
	})
}
