package jsonl

import (
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"
)

func TestWhatWouldBeLostIsRefused(t *testing.T) {
	for line, want := range map[string]string{
		`["k", "v"]`:                                         "want one object to a line",
		`{"key": "k"}`:                                       `"value" is missing or null`,
		`{"key": "k", "value": null}`:                        `"value" is missing or null`,
		`{"key": "k", "value": 7}`:                           `"value" must be a string`,
		`{"key": "k", "value": "v", "ttl": 1}`:               `the field "ttl" is unknown`,
		`{"key": "k", "value": "v", "value_base64": "dg=="}`: "it has both",
		`{"key": "k", "value_base64": "not base64"}`:         "standard base64",
		`{"key": "k", "key": "l", "value": "v"}`:             "duplicate",
		"{\"key\": \"k\", \"value\": \"caf\xe9\"}":           "UTF-8",
		`{"key": "k", "value": "\ud800"}`:                    "surrogate",
		`{"key": "k", "value": "v"} {}`:                      "not one JSON object",
	} {
		_, _, err := Parse([]byte(line))
		require.ErrorContains(t, err, want, line)
	}
}

func FuzzLines(f *testing.F) {
	f.Add([]byte("k"), []byte{})
	f.Add([]byte{0xff}, []byte(`{"key": "k", "value_base64": "/w=="}`))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		line, err := json.Marshal(NewLine(append([]byte{}, key...), append([]byte{}, value...)))
		require.NoError(t, err)
		gotKey, gotValue, err := Parse(line)
		require.NoError(t, err)
		require.Equal(t, []string{string(key), string(value)}, []string{string(gotKey), string(gotValue)})

		if key, _, err := Parse(value); err == nil {
			require.NotNil(t, key)
		}
	})
}
