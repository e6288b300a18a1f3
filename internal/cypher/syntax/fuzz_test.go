package syntax

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/cypher/fault"
)

func FuzzParse(f *testing.F) {
	for _, text := range canonical {
		f.Add(text)
	}
	for text := range rewritten {
		f.Add(text)
	}
	for _, c := range mistakes {
		f.Add(strings.ReplaceAll(c.text, placeMark, ""))
	}
	for text := range unsupported {
		f.Add(strings.ReplaceAll(text, placeMark, ""))
	}
	f.Fuzz(checkParse)
}

func checkParse(t *testing.T, text string) {
	s, err := Parse(text)
	if err != nil {
		var e *fault.Error
		require.ErrorAs(t, err, &e)
		placed := 1 <= e.Pos && int(e.Pos) <= len(text)+1
		require.True(t, placed || e.Class == fault.TooLarge, "the place of %q is %d", e.Message, e.Pos)
		return
	}
	if s.Query == nil {
		return
	}
	// As a subquery, the whole statement goes through Format.
	want := &Subquery{Form: Exists, Query: s.Query}
	formatted := Format(want)
	again, err := Parse("RETURN " + formatted)
	if errors.Is(err, picket.ErrTooLarge) {
		return
	}
	require.NoError(t, err, formatted)
	assertSameTree(t, want, again.Query.Parts[0][0].(*Projection).Items[0].Expr, formatted)
}
