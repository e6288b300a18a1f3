package script

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	for line, want := range map[string][3]string{
		"get k":                   {"get", "k", ""},
		"\tPUT  k  two  words ":   {"put", "k", "two  words"},
		`put "a key" " \n\xff"`:   {"put", "a key", " \n\xff"},
		`put k ""`:                {"put", "k", ""},
		`expect k {"json": true}`: {"expect", "k", `{"json": true}`},
	} {
		op, err := Parse(line)
		require.NoError(t, err, line)
		require.Equal(t, want, [3]string{string(op.Verb), string(op.Key), string(op.Value)})
	}
	for line, want := range map[string]string{
		"set k v": "unknown operation", "get": `want "get K"`, "get a b": `want "get K"`, "put k": `want "put K V"`,
		"add k 1.5": "whole number", `put "k v`: "bad quoting", `put k "a" b`: "follows the closing quote",
	} {
		_, err := Parse(line)
		require.ErrorContains(t, err, want, line)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`put "k\xff" v`)
	f.Add("add k -1")
	f.Fuzz(func(t *testing.T, text string) {
		if op, err := Parse(text); err == nil {
			require.Contains(t, usage, op.Verb)
		}
		op, err := Parse("put " + strconv.Quote(text) + " " + strconv.Quote(text))
		require.NoError(t, err)
		require.Equal(t, text, string(op.Key))
		require.Equal(t, text, string(op.Value))
	})
}
