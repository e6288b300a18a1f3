package tuple_test

import (
	"encoding/hex"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/tuple"
)

type (
	name string
	blob []byte
)

// Users have stored these bytes, so no line here may change.
var golden = []struct {
	part tuple.Part
	hex  string
}{
	{tuple.Asc([]byte(nil)), "010001"},
	{tuple.Asc(blob{0, 1, 0xff, 0}), "0100ff01ff00ff0001"},
	{tuple.Asc(""), "020001"},
	{tuple.Asc("al"), "02616c0001"},
	{tuple.Asc(name("é\x00")), "02c3a900ff0001"},
	{tuple.Asc(int64(math.MinInt64)), "0c7fffffffffffffff"},
	{tuple.Asc(-256), "12feff"},
	{tuple.Asc(-255), "1300"},
	{tuple.Asc(int8(-1)), "13fe"},
	{tuple.Asc(0), "14"},
	{tuple.Asc(255), "15ff"},
	{tuple.Asc(int64(255)), "15ff"},
	{tuple.Asc(uint8(255)), "15ff"},
	{tuple.Asc(time.Duration(256)), "160100"},
	{tuple.Asc(uint64(math.MaxUint64)), "1cffffffffffffffff"},
	{tuple.Asc(math.NaN()), "210000000000000000"},
	{tuple.Asc(math.Inf(-1)), "21000fffffffffffff"},
	{tuple.Asc(-1.5), "214007ffffffffffff"},
	{tuple.Asc(math.Copysign(0, -1)), "218000000000000000"},
	{tuple.Asc(0.0), "218000000000000000"},
	{tuple.Asc(1.5), "21bff8000000000000"},
	{tuple.Asc(float32(1.5)), "21bff8000000000000"},
	{tuple.Asc(time.Time{}), "307ffffff1886e090000000000"},
	{tuple.Asc(time.Unix(1, 2)), "30800000000000000100000002"},
	{tuple.Asc(time.Unix(1, 2).In(time.FixedZone("", 3600))), "30800000000000000100000002"},
	{tuple.Desc([]byte{0}), "feff00fffe"},
	{tuple.Desc("al"), "fd9e93fffe"},
	{tuple.Desc(-1), "ec01"},
	{tuple.Desc(0), "eb"},
	{tuple.Desc(1.5), "de4007ffffffffffff"},
	{tuple.Desc(time.Unix(1, 2)), "cf7ffffffffffffffefffffffd"},
}

func TestTheEncodingNeverChanges(t *testing.T) {
	var (
		parts []tuple.Part
		all   string
	)
	for _, g := range golden {
		require.Equal(t, g.hex, hex.EncodeToString(tuple.Pack(g.part)))
		parts, all = append(parts, g.part), all+g.hex
	}
	require.Equal(t, all, hex.EncodeToString(tuple.Pack(parts...)))
	require.NoError(t, tuple.Unpack(tuple.Pack(parts...), make([]any, len(parts))...))
}

func TestAPartGoesIntoAnyTypeOfItsKindThatHoldsIt(t *testing.T) {
	var (
		n     name
		b     blob
		small uint8
		wide  int64
		f     float32
	)
	key := tuple.Pack(tuple.Asc("al"), tuple.Asc([]byte("x")), tuple.Desc(255), tuple.Asc("skipped"), tuple.Asc(uint(7)), tuple.Asc(1.5))
	require.NoError(t, tuple.Unpack(key, &n, &b, &small, nil, &wide, &f))
	clear(key)
	require.Equal(t, []any{name("al"), blob("x"), uint8(255), int64(7), float32(1.5)}, []any{n, b, small, wide, f})
}

func TestVariablesThatDoNotFitAreRefusedAndNoneIsSet(t *testing.T) {
	for _, c := range []struct {
		part      tuple.Part
		variables []any
		message   string
	}{
		{tuple.Asc(1), nil, "has 2 parts, not 1"},
		{tuple.Asc(1), []any{nil, nil}, "has 2 parts, not 3"},
		{tuple.Asc(1), []any{1}, "variable 2, of type int, points to nothing"},
		{tuple.Asc(1), []any{(*int)(nil)}, "variable 2, of type *int, points to nothing"},
		{tuple.Asc(65), []any{new(string)}, "part 2 is the integer 65, which type string cannot hold"},
		{tuple.Asc(1), []any{new(float64)}, "type float64"},
		{tuple.Asc(1), []any{new(any)}, "type interface {}"},
		{tuple.Asc(128), []any{new(int8)}, "type int8"},
		{tuple.Asc(-1), []any{new(uint64)}, "the integer -1, which type uint64"},
		{tuple.Asc(uint64(math.MaxUint64)), []any{new(int64)}, "type int64"},
		{tuple.Asc(0.1), []any{new(float32)}, "the float 0.1, which type float32"},
		{tuple.Asc("al"), []any{new([]byte)}, `the string "al", which type []uint8`},
		{tuple.Asc([]byte("al")), []any{new([]int)}, `the byte slice "al", which type []int`},
		{tuple.Asc(time.Unix(0, 0)), []any{new(struct{})}, "the time 1970-01-01 00:00:00 +0000 UTC"},
	} {
		var first string
		err := tuple.Unpack(tuple.Pack(tuple.Asc("first"), c.part), append([]any{&first}, c.variables...)...)
		require.ErrorIs(t, err, tuple.ErrMismatch)
		require.ErrorContains(t, err, c.message)
		require.Empty(t, first)
	}
}

func TestAKeyThatPackCannotHaveMadeIsRefused(t *testing.T) {
	malformed := map[string]string{
		"an unknown tag":           "00",
		"plain text":               "75736572",
		"a bad escape":             "026100020001",
		"a leading zero":           "160001",
		"an integer minus zero":    "13ff",
		"an integer below int64":   "0c7ffffffffffffffe",
		"a float minus zero":       "217fffffffffffffff",
		"another NaN":              "21ffffffffffffffff",
		"a second of nanoseconds":  "3080000000000000003b9aca00",
		"a terminator of the rest": "fd9e930001",
	}
	for _, g := range golden {
		for end := 2; end < len(g.hex); end += 2 {
			malformed["cut short: "+g.hex[:end]] = g.hex[:end]
		}
	}
	for what, text := range malformed {
		key, err := hex.DecodeString("14" + text)
		require.NoError(t, err)
		err = tuple.Unpack(key, nil, nil)
		require.ErrorIs(t, err, tuple.ErrMalformed, what)
		require.ErrorContains(t, err, "part 2 of", what)
	}
}

// repack returns the part that a key of one part holds as a T, in the key's direction.
func repack[T tuple.Value](key []byte) []tuple.Part {
	var value T
	err := tuple.Unpack(key, &value)
	switch {
	case err != nil:
		return nil
	case key[0] < 0x80:
		return []tuple.Part{tuple.Asc(value)}
	default:
		return []tuple.Part{tuple.Desc(value)}
	}
}

func FuzzUnpack(f *testing.F) {
	for _, g := range golden {
		f.Add(tuple.Pack(g.part))
		f.Add(tuple.Pack(g.part, g.part))
	}
	f.Fuzz(func(t *testing.T, key []byte) {
		var parts []tuple.Part
		for _, as := range []func([]byte) []tuple.Part{
			repack[string], repack[[]byte], repack[int8], repack[int64], repack[uint64], repack[float32], repack[float64], repack[time.Time],
		} {
			parts = append(parts, as(key)...)
		}
		require.Equal(t, tuple.Unpack(key, nil) == nil, len(parts) > 0, "some type holds each part")
		for _, part := range parts {
			require.Equal(t, key, tuple.Pack(part), "a value has one key")
		}
	})
}
