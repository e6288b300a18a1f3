package etcddump_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/tools/etcddump"
)

func read(r *etcddump.Reader, text io.Reader) (string, error) {
	var items []string
	for item, err := range r.Items(text) {
		if err != nil {
			return strings.Join(items, " "), err
		}
		items = append(items, fmt.Sprintf("%d:%s=%s", item.Number, item.Key, item.Value))
	}
	return strings.Join(items, " "), nil
}

func TestDumpsAreDecodedAndLeasedKeysLeftOut(t *testing.T) {
	for _, c := range []struct {
		text, want, leased string
		partial            bool
	}{
		{text: `{"header":{"revision":1}}`},
		{text: `{"header":{},"kvs":[{"key":"YQ==","version":1},{"key":"Yg==","value":"/w=="}],"count":2}`, want: "1:a= 2:b=\xff"},
		{text: `{"kvs":[{"key":"YQ==","value":"MQ==","lease":7.5e18},{"key":"Yg==","lease":"0"}]}`, want: "2:b=", leased: "a"},
		{text: "{\r\n \"count\": \"9\",\r\n \"kvs\": [{\"key\": \"YQ==\", \"value\": \"MQ==\"}],\r\n \"more\": true}\r\n", want: "1:a=1", partial: true},
		{text: `{"kvs":[{"key":"YQ==","value":"MQ=="}],"more":true} {"kvs":[{"key":"Yg==","value":"Mg=="}]}`, want: "1:a=1 2:b=2"},
	} {
		require.True(t, etcddump.IsStart([]byte(c.text)), c.text)
		var r etcddump.Reader
		got, err := read(&r, strings.NewReader(c.text))
		require.NoError(t, err, c.text)
		require.Equal(t, c.want, got)
		require.Equal(t, "["+c.leased+"]", fmt.Sprintf("%s", r.FirstLeased))
		require.Equal(t, c.partial, r.Partial, c.text)
	}
}

func TestWhatIsNoWholeDumpIsRefused(t *testing.T) {
	for text, why := range map[string]string{
		`{"kvs":[{"key":"YQ=="},{"key":"Yg=="}]}`:        "--keys-only",
		`{"kvs":[{"key":"YQ==","value":"MQ=="},{"key":"`: "cut short after item 1",
		`{"kvs":[{"key":"YQ==","value":"MQ=="}`:          "cut short after item 1",
		`{"kvs":[{"key":"a/b","value":"MQ=="}]}`:         `item 1: "key" must be in base64`,
		`{"kvs":[{"key":"YQ==","ttl":1}]}`:               `item 1: the field "ttl" is unknown`,
		`{"header":{},"deleted":1}`:                      `the field "deleted" is unknown`,
		`{"kvs":{}}`:                                     "not a list",
		`{"kvs":[]} 7`:                                   "something else follows",
	} {
		_, err := read(new(etcddump.Reader), strings.NewReader(text))
		require.ErrorContains(t, err, why, text)
	}
}

func TestTheLimitIsOnAnItemAndNotOnTheDump(t *testing.T) {
	mebibyte := strings.Repeat("A", 1<<20)
	parts := []io.Reader{strings.NewReader(`{"kvs":[`)}
	for range 65 {
		parts = append(parts, strings.NewReader(`{"key":"YQ==","lease":1,"value":"`), strings.NewReader(mebibyte), strings.NewReader(`"},`))
	}
	parts = append(parts, strings.NewReader(`{"value":"`))
	for range 70 {
		parts = append(parts, strings.NewReader(mebibyte))
	}
	_, err := read(new(etcddump.Reader), io.MultiReader(parts...))
	require.ErrorContains(t, err, "item 66 is longer than the limit of 64 MiB")
}
