package tuple_test

import (
	"bytes"
	"cmp"
	"flag"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/picketdb/picket/tuple"
)

func TestMain(m *testing.M) {
	// Every run draws the same cases, unless -rapid.seed asks for others.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// A column is the parts that two keys have in one place.
type column struct {
	parts [2]tuple.Part
	order int
	// variable is for the first key's part, and unpacked reports whether it has that.
	variable any
	unpacked func() bool
}

func columnOf[T tuple.Value](values *rapid.Generator[T], compare func(T, T) int) *rapid.Generator[column] {
	return rapid.Custom(func(t *rapid.T) column {
		a := values.Draw(t, "a")
		b := rapid.OneOf(rapid.Just(a), values).Draw(t, "b")
		descending := rapid.Bool().Draw(t, "descending")
		variable := new(T)
		c := column{[2]tuple.Part{tuple.Asc(a), tuple.Asc(b)}, compare(a, b), variable, func() bool { return compare(a, *variable) == 0 }}
		if descending {
			c.parts, c.order = [2]tuple.Part{tuple.Desc(a), tuple.Desc(b)}, -c.order
		}
		return c
	})
}

func anyColumn() *rapid.Generator[column] {
	// These are the bytes that escapes and terminators are made of, in either direction.
	awkward := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 2, 0xfe, 0xff}), 0, 4)
	floats := rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{math.NaN(), math.Inf(-1), math.Copysign(0, -1), 0, math.Inf(1)}))
	times := rapid.Custom(func(t *rapid.T) time.Time {
		return time.Unix(rapid.Int64Range(-1<<60, 1<<60).Draw(t, "seconds"), rapid.Int64Range(0, 999_999_999).Draw(t, "nanoseconds"))
	})
	return rapid.OneOf(
		columnOf(awkward, bytes.Compare),
		columnOf(rapid.Map(awkward, func(b []byte) string { return string(b) }), cmp.Compare),
		columnOf(rapid.String(), cmp.Compare),
		columnOf(rapid.Int64(), cmp.Compare),
		columnOf(rapid.Int16(), cmp.Compare),
		columnOf(rapid.Uint64(), cmp.Compare),
		columnOf(floats, cmp.Compare),
		columnOf(rapid.Float32(), cmp.Compare),
		columnOf(times, time.Time.Compare),
	)
}

func drawKeys(t *rapid.T) (columns []column, a, b []tuple.Part) {
	columns = rapid.SliceOfN(anyColumn(), 1, 5).Draw(t, "columns")
	for _, c := range columns {
		a, b = append(a, c.parts[0]), append(b, c.parts[1])
	}
	return columns, a, b
}

func TestKeysSortAsTheirPartsDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		columns, a, b := drawKeys(t)
		for n := range len(a) + 1 {
			order := 0
			for _, c := range columns[:n] {
				order = cmp.Or(order, c.order)
			}
			require.Equal(t, cmp.Or(order, cmp.Compare(n, len(b))), bytes.Compare(tuple.Pack(a[:n]...), tuple.Pack(b...)))
		}
	})
}

func TestAKeyUnpacksToWhatWasPacked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		columns, parts, _ := drawKeys(t)
		var variables []any
		for _, c := range columns {
			variables = append(variables, c.variable)
		}
		require.NoError(t, tuple.Unpack(tuple.Pack(parts...), variables...))
		for i, c := range columns {
			require.True(t, c.unpacked(), "part %d", i+1)
		}
	})
}

func TestAPrefixHasJustTheKeysThatStartWithItsParts(t *testing.T) {
	has := func(prefix []tuple.Part, parts ...tuple.Part) bool {
		r, key := tuple.Prefix(prefix...), tuple.Pack(parts...)
		return bytes.Compare(r.Start, key) <= 0 && (len(r.End) == 0 || bytes.Compare(key, r.End) < 0)
	}
	al := []tuple.Part{tuple.Asc("user"), tuple.Asc("al")}
	require.False(t, has(al, tuple.Asc("user"), tuple.Asc("alice")))
	require.False(t, has(al, tuple.Asc("user"), tuple.Asc("al\x00")))
	rapid.Check(t, func(t *rapid.T) {
		columns, a, b := drawKeys(t)
		for n := range len(a) + 1 {
			differs := slices.ContainsFunc(columns[:n], func(c column) bool { return c.order != 0 })
			require.Equal(t, !differs, has(a[:n], b...))
		}
	})
}
