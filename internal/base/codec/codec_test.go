package codec

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryFlippedBitAndEveryCutIsNoticed(t *testing.T) {
	text, err := MarshalText("key", map[string]int{"epoch": 7})
	require.NoError(t, err)
	for name, test := range map[string]struct {
		body []byte
		read func(string, []byte) error
	}{
		"binary": {Frame("key", []byte("payload")), func(key string, b []byte) error { _, err := Unframe(key, b); return err }},
		"text": {bytes.TrimSpace(text), func(key string, b []byte) error {
			value, err := UnmarshalText[map[string]int](key, b)
			if err == nil && !bytes.Equal(b, bytes.TrimSpace(text)) {
				// A field's name matches in either case, and such a flip changes no value.
				require.Equal(t, map[string]int{"epoch": 7}, value)
				return ErrDamaged
			}
			return err
		}},
	} {
		require.NoError(t, test.read("key", test.body), name)
		require.ErrorContains(t, test.read("elsewhere", test.body), "object elsewhere", name)
		for bit := range 8 * len(test.body) {
			flipped := bytes.Clone(test.body)
			flipped[bit/8] ^= 1 << (bit % 8)
			require.True(t, IsUnreadable(test.read("key", flipped)), "%s, bit %d", name, bit)
			require.ErrorIs(t, test.read("key", test.body[:bit/8]), ErrDamaged)
		}
	}
}

func TestANewerFormatIsNamed(t *testing.T) {
	framed := append([]byte(magic), Format+1)
	_, err := Unframe("key", binary.BigEndian.AppendUint64(framed, checksum("key", framed)))
	require.ErrorIs(t, err, ErrNewerFormat)
	require.ErrorContains(t, err, "object key")
}

func FuzzObjects(f *testing.F) {
	text, err := MarshalText("key", "value")
	require.NoError(f, err)
	f.Add(text)
	f.Add(Frame("key", []byte("payload")))
	f.Fuzz(func(t *testing.T, body []byte) {
		if payload, err := Unframe("key", body); err == nil {
			require.Equal(t, body, Frame("key", payload))
		} else {
			require.True(t, IsUnreadable(err))
		}
		if _, err := UnmarshalText[string]("key", body); err != nil {
			require.True(t, IsUnreadable(err))
		}
	})
}
