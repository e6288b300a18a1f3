package packstream

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/cypher/value"
)

func unbounded(int) error { return nil }

// message returns one with the tag 1, and one field.
func message(t *testing.T, field string) []byte {
	data, err := hex.DecodeString("b101" + strings.ReplaceAll(field, " ", ""))
	require.NoError(t, err)
	return data
}

func encode(t *testing.T, v value.Value) []byte {
	data, err := Append(nil, 1, v)
	require.NoError(t, err)
	return data
}

func TestEachValueHasItsShortestForm(t *testing.T) {
	for field, v := range map[string]value.Value{
		"c0": nil, "c2": value.Bool(false), "c3": value.Bool(true), "c1 3ff8000000000000": value.Float(1.5),
		"00": value.Int(0), "7f": value.Int(127), "f0": value.Int(-16), "c8 ef": value.Int(-17), "c8 80": value.Int(-128),
		"c9 0080": value.Int(128), "c9 ff7f": value.Int(-129), "ca 00008000": value.Int(32768), "ca 80000000": value.Int(math.MinInt32),
		"cb 0000000080000000": value.Int(math.MaxInt32 + 1), "cb 8000000000000000": value.Int(math.MinInt64),
		"80": value.String(""), "82 c3a9": value.String("é"), "cc 02 00ff": value.Bytes{0, 255},
		"90": value.List{}, "92 01 90": value.List{value.Int(1), value.List{}},
		"a0": value.Map{}, "a2 8161 c0 8162 01": value.Map{"b": value.Int(1), "a": nil},

		"d0 10" + strings.Repeat("61", 16):          value.String(strings.Repeat("a", 16)),
		"d1 0100" + strings.Repeat("61", 256):       value.String(strings.Repeat("a", 256)),
		"ce 00010000" + strings.Repeat("00", 1<<16): make(value.Bytes, 1<<16),
		"d4 10" + strings.Repeat("c0", 16):          make(value.List, 16),
	} {
		require.Equal(t, message(t, field), encode(t, v), "%.40s", field)
		tag, fields, err := Decode(message(t, field), unbounded)
		require.NoError(t, err)
		require.EqualValues(t, 1, tag)
		require.Equal(t, []value.Value{v}, fields)
	}
}

func TestLongerFormsAreReadToo(t *testing.T) {
	for field, v := range map[string]value.Value{
		"cb ffffffffffffffff": value.Int(-1), "d2 00000001 61": value.String("a"), "d6 00000000": value.List{},
		"da 00000002 8161 01 8161 02": value.Map{"a": value.Int(2)},
	} {
		_, fields, err := Decode(message(t, field), unbounded)
		require.NoError(t, err)
		require.Equal(t, []value.Value{v}, fields)
	}
}

func TestWhatIsMalformedTakesNoMemory(t *testing.T) {
	for _, field := range []string{
		"", "c4", "cf", "d3", "db", "e0", "c9 00", "c1 00", "81", "81 ff", "01 01", "a1 01 01", "a1 8161", "b0", "b0 00",
		"d2 ffffffff", "ce ffffffff", "d6 ffffffff", "da ffffffff",
	} {
		reserved := 0
		_, _, err := Decode(message(t, field), func(size int) error { reserved += size; return nil })
		require.ErrorIs(t, err, ErrMalformed, field)
		require.Less(t, reserved, 1000)
	}
}

func TestDecodingStopsWhenMemoryIsRefused(t *testing.T) {
	full, left := errors.New("full"), 100_000
	_, _, err := Decode(encode(t, value.List(slices.Repeat([]value.Value{value.Map{}}, 1000))), func(size int) error {
		left -= size
		if left < 0 {
			return full
		}
		return nil
	})
	require.ErrorIs(t, err, full)
}

func TestAParameterMayBeAsDeepAsAnyValue(t *testing.T) {
	nested := func(depth int) []byte { return message(t, "a1 8170"+strings.Repeat("91", depth)+"01") }
	_, _, err := Decode(nested(value.MaxDepth), unbounded)
	require.NoError(t, err)
	_, _, err = Decode(nested(value.MaxDepth+1), unbounded)
	require.ErrorIs(t, err, ErrTooDeep)
}

func TestAStructureIsRefusedByName(t *testing.T) {
	for field, name := range map[string]string{"b1 44 01": "Date", "91 b3 58 01 01 01": "Point", "b4 45 00000000": "Duration"} {
		_, _, err := Decode(message(t, field), unbounded)
		require.Equal(t, &TypeError{name}, err)
	}
}

func TestStringsThatAreWrittenAreUTF8(t *testing.T) {
	require.Equal(t, message(t, "a1 83efbfbd 84 61efbfbd"), encode(t, value.Map{"\xfe": value.String("a\xff")}))
}

func TestAValueThatSharesItsPartsIsNotWrittenOutWithoutEnd(t *testing.T) {
	var v value.Value = make(value.Bytes, 1<<20)
	for range 60 {
		v = value.List{v, v}
	}
	_, err := Append(nil, 1, v)
	require.ErrorIs(t, err, ErrTooLong)
}

func TestAPathListsEachEntityOnce(t *testing.T) {
	a, b := &value.Node{ID: "a", Labels: []string{"L"}}, &value.Node{ID: "b", Labels: []string{"L"}, Deleted: true}
	r, s := &value.Relationship{ID: "r", Type: "T", Start: a, End: b}, &value.Relationship{ID: "s", Type: "T", Start: a, End: b}
	number := func(id value.ID) string { return hex.EncodeToString(encode(t, value.Int(id.Number()))[2:]) }

	want := "b350" +
		"92 b44e" + number("a") + "91814c a0 8161 b44e" + number("b") + "90 a0 8162" +
		"92 b472" + number("r@a") + "8154 a0 83724061 b472" + number("s@a") + "8154 a0 83734061" +
		"94 01 01 fe 00"
	require.Equal(t, message(t, want), encode(t, &value.Path{Nodes: []*value.Node{a, b, a}, Relationships: []*value.Relationship{r, s}}))
	require.True(t, bytes.HasSuffix(encode(t, r), message(t, number("b")+"8154 a0 83724061 8161 8162")[2:]))
}
