package jsonl

import (
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"
)

func TestWhatWouldBeLostIsRefused(t *testing.T) {
	for line, want := range map[string]string{
		`["k", "v"]`:                                               "want one object to a line",
		`{"key": "k"}`:                                             `"value" is missing or null`,
		`{"key": "k", "value": null}`:                              `"value" is missing or null`,
		`{"key": "k", "value": 7}`:                                 `"value" must be a string`,
		`{"key": "k", "value": "v", "ttl": 1}`:                     `the field "ttl" is unknown`,
		`{"key": "k", "value": "v", "value_base64": "dg=="}`:       "it has both",
		`{"key": "k", "value_base64": "not base64"}`:               "standard base64",
		`{"key": "k", "key": "l", "value": "v"}`:                   "duplicate",
		"{\"key\": \"k\", \"value\": \"caf\xe9\"}":                 "UTF-8",
		`{"key": "k", "value": "\ud800"}`:                          "surrogate",
		`{"key": "k", "value": "v"} {}`:                            "not one JSON object",
		`{"key": "k", "value": "v", "lease": "7"}`:                 `needs both "lease" and "lease_ttl"`,
		`{"key": "k", "value": "v", "lease_ttl": 7}`:               `needs both "lease" and "lease_ttl"`,
		`{"key": "k", "value": "v", "lease": 7, "lease_ttl": 7}`:   "hexadecimal",
		`{"key": "k", "value": "v", "lease": "0", "lease_ttl": 7}`: "hexadecimal",
		`{"key": "aw==", "mod_revision": 2, "value": "dg=="}`:      "in base64",
	} {
		_, err := Parse([]byte(line))
		require.ErrorContains(t, err, want, line)
	}
}

func FuzzLines(f *testing.F) {
	f.Add([]byte("k"), []byte{}, int64(0))
	f.Add([]byte{0xff}, []byte(`{"key": "k", "value_base64": "/w=="}`), int64(-1))
	f.Fuzz(func(t *testing.T, key, value []byte, lease int64) {
		l := NewLine(append([]byte{}, key...), append([]byte{}, value...))
		l.SetLease(lease, 60)
		line, err := json.Marshal(l)
		require.NoError(t, err)
		got, err := Parse(line)
		require.NoError(t, err)
		require.Equal(t, []string{string(key), string(value)}, []string{string(got.Key), string(got.Value)})
		require.Equal(t, lease, got.Lease)

		if got, err := Parse(value); err == nil {
			require.NotNil(t, got.Key)
		}
	})
}
