package value

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestFromGo(t *testing.T) {
	type name string
	loop := map[string]any{}
	loop["a"], loop["b"] = loop, loop
	var self any
	self = &self
	for i, c := range []struct {
		from any
		want string
	}{
		{[]any{nil, true, int8(-1), uint16(2), float32(0.5), name("n"), []byte{1}}, "[null, true, -1, 2, 0.5, 'n', bytes(01)]"},
		{map[name][2]*int{"k": {new(1), nil}}, "{k: [1, null]}"},
		{[]string(nil), "[]"},
		{[]json.Number{"9007199254740993", "1e2"}, "[9007199254740993, 100.0]"},
		{json.Number("9223372036854775808"), "ArgumentError/NumberOutOfRange"},
		{uint64(math.MaxUint64), "ArgumentError/NumberOutOfRange"},
		{&time.Time{}, "Unsupported/"},
		{map[int]int{}, "TypeError/InvalidArgumentType"},
		{struct{}{}, "TypeError/InvalidArgumentType"},
		{loop, "TooLarge/"},
		{self, "TooLarge/"},
		{nested(MaxDepth), Format(nested(MaxDepth))},
		{nested(MaxDepth + 1), "TooLarge/"},
	} {
		assert.Equal(t, c.want, outcome(FromGo(c.from)), "case %d", i)
	}
}
