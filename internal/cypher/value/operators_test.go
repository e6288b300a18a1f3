package value

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	nan      = Float(math.NaN())
	ada      = &Node{ID: "a", Labels: []string{"A", "b c"}, Properties: Map{"k": Int(1)}}
	bob      = &Node{ID: "b"}
	knows    = &Relationship{ID: "a", Type: "T", Start: ada, End: bob, Properties: Map{"w": Float(2)}}
	backward = &Path{Nodes: []*Node{bob, ada}, Relationships: []*Relationship{knows}}
	forward  = &Path{Nodes: []*Node{ada, bob}, Relationships: []*Relationship{knows}}
)

func ints(numbers ...Int) List {
	list := List{}
	for _, n := range numbers {
		list = append(list, n)
	}
	return list
}

func TestOperators(t *testing.T) {
	const wrongType, overflow = "TypeError/InvalidArgumentType", "ArithmeticError/IntegerOverflow"
	for i, c := range []struct{ got, want string }{
		{outcome(Add(Int(1), Float(2))), "3.0"},
		{outcome(Add(String("a"), Float(2))), "'a2.0'"},
		{outcome(Add(Int(1), String("a"))), "'1a'"},
		{outcome(Add(String("a"), ints(1))), "['a', 1]"},
		{outcome(Add(ints(1), List{ints(2)})), "[1, [2]]"},
		{outcome(Add(ints(1), nil)), "null"},
		{outcome(Add(String("a"), Map{})), wrongType},
		{outcome(Subtract(String("a"), Int(1))), wrongType},
		{outcome(Divide(Int(-7), Int(2))), "-3"},
		{outcome(Divide(Int(1), Int(0))), "ArithmeticError/DivisionByZero"},
		{outcome(Divide(Float(-1), Int(0))), "-Infinity"},
		{outcome(Modulo(Float(-7.5), Int(2))), "-1.5"},
		{outcome(Power(Int(2), Int(3))), "8.0"},
		{outcome(Negate(Int(math.MinInt64))), overflow},
		{outcome(Negate(Bool(true))), wrongType},
		{outcome(In(nil, List{})), "false"},
		{outcome(In(Int(1), List{nil, Float(1)})), "true"},
		{outcome(In(Int(1), List{nil, Int(2)})), "null"},
		{outcome(In(ints(1), List{List{Int(1), nil}})), "false"},
		{outcome(In(Int(1), Int(1))), wrongType},
		{outcome(StartsWith(String("abc"), String(""))), "true"},
		{outcome(EndsWith(String("abc"), String("b"))), "false"},
		{outcome(Contains(String("1"), Int(1))), "null"},
		{outcome(Property(knows, "w")), "2.0"},
		{outcome(Property(bob, "w")), "null"},
		{outcome(Property(forward, "w")), wrongType},
		{outcome(Property(&Node{Deleted: true}, "w")), "EntityNotFound/DeletedEntityAccess"},
		{outcome(Index(&Relationship{Deleted: true}, String("w"))), "EntityNotFound/DeletedEntityAccess"},
		{outcome(Index(ints(1, 2), Int(-1))), "2"},
		{outcome(Index(ints(1, 2), Int(2))), "null"},
		{outcome(Index(ints(1, 2), Int(math.MinInt64))), "null"},
		{outcome(Index(ints(1), Float(0))), "TypeError/ListElementAccessByNonInteger"},
		{outcome(Index(Map{}, Int(0))), "TypeError/MapElementAccessByNonString"},
		{outcome(Index(String("a"), Int(0))), wrongType},
		{outcome(Slice(ints(1, 2, 3), Int(-2), Int(math.MaxInt64))), "[2, 3]"},
		{outcome(Slice(ints(1, 2, 3), Int(-9), Int(-1))), "[1, 2]"},
		{outcome(Slice(ints(1, 2, 3), Int(2), Int(1))), "[]"},
		{outcome(Slice(ints(1), Int(0), nil)), "null"},
	} {
		assert.Equal(t, c.want, c.got, "case %d", i)
	}
}

func TestAddLeavesSpareCapacityAlone(t *testing.T) {
	backing := ints(1, 2)
	_, err := Add(backing[:1], Int(9))
	require.NoError(t, err)
	assert.Equal(t, ints(1, 2), backing)
}

func TestComparisons(t *testing.T) {
	for _, c := range []struct {
		a, b Value
		// want has the results of =, < and <=.
		want string
	}{
		{Int(1), Float(1), "[true, false, true]"},
		{Float(1 << 53), Int(1<<53 + 1), "[false, true, true]"},
		{Int(math.MaxInt64), Float(1 << 63), "[false, true, true]"},
		{nan, nan, "[false, false, false]"},
		{Int(1), nan, "[false, false, false]"},
		{nan, String("a"), "[false, null, null]"},
		{nil, nil, "[null, null, null]"},
		{Bool(false), Bool(true), "[false, true, true]"},
		{ints(1), List{Int(1), nil}, "[false, true, true]"},
		{ints(1, 2), List{Int(1), nil}, "[null, null, null]"},
		{ints(1, 2), List{Int(3), nil}, "[false, true, true]"},
		{List{nil, Int(1)}, List{nil, Int(2)}, "[false, null, null]"},
		{Map{"a": nil}, Map{"b": nil}, "[false, null, null]"},
		{Map{"a": nil}, Map{"a": Int(1)}, "[null, null, null]"},
		{ada, &Node{ID: "a"}, "[true, null, null]"},
		{ada, knows, "[false, null, null]"},
		{forward, backward, "[false, null, null]"},
	} {
		got := List{Equal(c.a, c.b), Less(c.a, c.b), LessOrEqual(c.a, c.b)}
		assert.Equal(t, c.want, Format(got), "%s and %s", Format(c.a), Format(c.b))
	}
}

func TestOrderAcrossKinds(t *testing.T) {
	ascending := List{
		Map{"z": nil}, Map{"a": nil, "b": nil}, ada, bob, knows, List{}, List{String("z")}, ints(0), List{nil}, Bytes{}, forward, backward,
		String(""), Bool(false), Bool(true), Float(math.Inf(-1)), Int(0), Float(0.5), Float(math.Inf(1)), nan, nil,
	}
	for i := 1; i < len(ascending); i++ {
		assert.Equal(t, -1, Order(ascending[i-1], ascending[i]), "before %s", Format(ascending[i]))
	}
}

func TestFormatAndText(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Format(Map{"b": nil, "a`\n": String("it's\x1b\\"), "": Bytes{0, 255}}), "{``: bytes(00ff), `a``\\n`: 'it\\'s\\u001B\\\\', b: null}"},
		{Format(forward), "(:A:`b c` {k: 1})-[:T {w: 2.0}]->()"},
		{Format(backward), "()<-[:T {w: 2.0}]-(:A:`b c` {k: 1})"},
		{Text(String("a\n")), "a\n"},
		{Text(Bytes{0, 255}), "AP8="},
		{Text(List{String("é\"\n"), Int(1), Bool(true), nil}), `["é\"\n",1,true,null]`},
		{Text(List{Float(0), Float(0.001), Float(9999999), Float(1e7), Float(-1.5e-4), Float(1e100), nan}), "[0.0,0.001,9999999.0,1.0E7,-1.5E-4,1.0E100,NaN]"},
	} {
		assert.Equal(t, c.want, c.got)
	}
}
