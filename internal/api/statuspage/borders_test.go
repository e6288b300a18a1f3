package statuspage

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func TestLongBordersAreShortAndStillDiffer(t *testing.T) {
	for _, filler := range []string{"x", "ש", "\xff"} {
		long := strings.Repeat(filler, 100)
		var keys [][]byte
		for tenant := range 3 {
			for order := range 3 {
				keys = append(keys, fmt.Appendf(nil, "%s/%d/%s/%d/%s", long, tenant, long, order, long))
			}
		}
		seen := map[string]bool{}
		for _, b := range showBorders(keys) {
			require.NotContains(t, seen, b.Short)
			seen[b.Short] = true
			require.Less(t, len(b.Short), len(b.Whole)/4)
			require.Equal(t, filler == "\xff", strings.Contains(b.Short, `\x`), "no character is cut in two")
			require.True(t, utf8.ValidString(b.Short))
		}
	}
}

func TestABorderShowsWhatABrowserWouldHide(t *testing.T) {
	for key, want := range map[string]string{
		"a b":      "a b",
		"a ":       `"a "`,
		"a\u202eb": `"a\u202eb"`,
		"a\u200b":  `"a\u200b"`,
		"a\x00":    `"a\x00"`,
		"שלום":     "שלום",
	} {
		require.Equal(t, []border{{Short: want, Whole: want}}, showBorders([][]byte{[]byte(key)}))
	}
}
