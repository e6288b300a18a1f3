package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func report(t *testing.T, only string) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, runKit(t.Context(), settings{folder: "testdata/features", only: only, timeout: time.Minute}, &out))
	return out.String()
}

func TestTrueScenariosPass(t *testing.T) {
	require.Equal(t, "11 of 11 scenarios pass\n", report(t, "^true"))
}

func TestEachFalseScenarioFailsForTheReasonInItsName(t *testing.T) {
	out := report(t, "^false")
	require.True(t, strings.HasSuffix(out, "\n0 of 26 scenarios pass\n"), out)
	for _, failure := range strings.Split(out, "FAIL ")[1:] {
		title, reason, _ := strings.Cut(failure, "\n")
		_, name, _ := strings.Cut(title, ": ")
		assert.Contains(t, reason, name, title)
	}
}

func TestAFolderWithNoScenarioIsAnError(t *testing.T) {
	require.ErrorContains(t, runKit(t.Context(), settings{folder: t.TempDir()}, t.Output()), "no scenario")
	require.ErrorContains(t, runKit(t.Context(), settings{folder: "missing"}, t.Output()), "cannot read")
}

func TestAPanicOrAHangIsOnlyAFailure(t *testing.T) {
	err := isolate(t.Context(), time.Minute, func(context.Context) error { panic("out of range") })
	require.ErrorContains(t, err, "panic: out of range")

	err = isolate(t.Context(), time.Millisecond, func(context.Context) error {
		<-t.Context().Done()
		return nil
	})
	require.ErrorContains(t, err, "has not ended")
}
