package value

import (
	"bytes"
	"math"
	"math/big"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// edges are few, so that equivalent values are drawn often.
var edges = List{
	nil, Bool(false), Bool(true), nan, -nan, Int(0), Float(math.Copysign(0, -1)), Int(1), Float(1), Float(-0.5),
	Int(1 << 53), Int(1<<53 + 1), Float(1 << 53), Int(math.MaxInt64), Float(1 << 63), Int(math.MinInt64), Float(math.MinInt64),
	Float(math.Inf(1)), Float(math.Inf(-1)), String(""), String("a"), Bytes{}, Bytes("a"), ada, &Node{ID: "a"}, bob, knows, forward, backward,
}

func values(depth int) *rapid.Generator[Value] {
	if depth == 0 {
		return rapid.SampledFrom(edges)
	}
	inner := values(depth - 1)
	return rapid.OneOf(
		inner,
		rapid.Map(rapid.SliceOfN(inner, 0, 2), func(items []Value) Value { return List(items) }),
		rapid.Map(rapid.MapOfN(rapid.SampledFrom([]string{"", "a", "b"}), inner, 0, 2), func(m map[string]Value) Value { return Map(m) }),
	)
}

func TestOrderIsTotalAndAgreesWithKeysAndComparisons(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sorted := slices.Concat(edges, rapid.SliceOfN(values(2), 20, 20).Draw(t, "values"))
		slices.SortFunc(sorted, Order)
		for i, a := range sorted {
			for _, b := range sorted[i:] {
				order, keyA, keyB := Order(a, b), AppendKey(nil, a), AppendKey(nil, b)
				for law, holds := range map[string]bool{
					"the order is transitive":        order <= 0,
					"the order is antisymmetric":     order == -Order(b, a),
					"keys agree with the order":      (order == 0) == bytes.Equal(keyA, keyB),
					"no key starts with another":     order == 0 || (!bytes.HasPrefix(keyA, keyB) && !bytes.HasPrefix(keyB, keyA)),
					"equality is symmetric":          Equal(a, b) == Equal(b, a),
					"equal values are equivalent":    Equal(a, b) != Bool(true) || order == 0,
					"a lesser value is sorted first": Less(b, a) != Bool(true),
				} {
					if !holds {
						t.Fatalf("%s: not for %s and %s", law, Format(a), Format(b))
					}
				}
			}
		}
	})
}

func TestIntegersAreExactOrRefused(t *testing.T) {
	integers := rapid.OneOf(rapid.Int64(), rapid.SampledFrom([]int64{math.MinInt64, -1, 0, 1, math.MaxInt64}))
	rapid.Check(t, func(t *rapid.T) {
		operands := rapid.SliceOfN(integers, 6, 6).Draw(t, "operands")
		for _, x := range operands {
			for _, y := range operands {
				check := func(operator func(a, b Value) (Value, error), exact func(z, x, y *big.Int) *big.Int) {
					want := "ArithmeticError/IntegerOverflow"
					if z := exact(new(big.Int), big.NewInt(x), big.NewInt(y)); z.IsInt64() {
						want = z.String()
					}
					require.Equal(t, want, outcome(operator(Int(x), Int(y))))
				}
				check(Add, (*big.Int).Add)
				check(Subtract, (*big.Int).Sub)
				check(Multiply, (*big.Int).Mul)
				if y != 0 {
					check(Divide, (*big.Int).Quo)
					check(Modulo, (*big.Int).Rem)
				}
				require.Equal(t, new(big.Float).SetInt64(x).Cmp(big.NewFloat(float64(y))), Order(Int(x), Float(y)))
			}
		}
	})
}

func TestAFloatsTextReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := rapid.Float64().Draw(t, "f")
		back, err := strconv.ParseFloat(Text(Float(f)), 64)
		require.NoError(t, err)
		require.Equal(t, math.Float64bits(f), math.Float64bits(back))
	})
}
