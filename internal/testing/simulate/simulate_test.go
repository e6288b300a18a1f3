package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/testing/replay"
)

func TestEachMutantStillFitsTheCode(t *testing.T) {
	require.NoError(t, mutate(replay.Overlay{}, "../../.."))
}

func TestAnEditThatNoLongerFitsIsRefused(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(root, "f.go"), []byte("twice twice"), 0o600))
	require.ErrorContains(t, replay.Overlay{}.Apply(root, replay.Edit{File: "f.go", Old: "never"}), `"never" 0 times`)
	require.ErrorContains(t, replay.Overlay{}.Apply(root, replay.Edit{File: "f.go", Old: "twice"}), `"twice" 2 times`)
}

func TestAFailureSaysWhatEndedTheProcess(t *testing.T) {
	const passed, failed = `a history result: {"Hash": "1"}`, `a history result: {"Failure": "P2: lost"}`
	assert.Empty(t, exit{stdout: passed}.outcome().Failure)
	assert.Equal(t, "P2: lost", exit{stdout: failed}.outcome().Failure)
	assert.Contains(t, exit{stdout: passed, stderr: "DATA RACE", failed: true}.outcome().Failure, "DATA RACE")
	assert.Contains(t, exit{stdout: "FAIL", stderr: "panic: nil", failed: true}.outcome().Failure, "panic: nil")
}

func TestOutputsComeInOrderUntilTheLoopStops(t *testing.T) {
	endless := func(yield func(int) bool) {
		for n := 0; yield(n); n++ {
			continue
		}
	}
	errEnough := errors.New("enough")
	var squares []int
	for square, err := range inOrder(t.Context(), endless, func(_ context.Context, n int) (int, error) {
		if n == 100 {
			return 0, errEnough
		}
		return n * n, nil
	}) {
		if err != nil {
			require.ErrorIs(t, err, errEnough)
			break
		}
		squares = append(squares, square)
	}
	assert.Len(t, squares, 100)
	assert.True(t, slices.IsSorted(squares))
}

func TestCoverageCountsStatementsThatAnySeedHasReached(t *testing.T) {
	c := coverage{}
	for _, counts := range [][2]string{{"1", "0"}, {"0", "0"}} {
		profile := filepath.Join(t.TempDir(), "profile")
		text := "mode: set\n" + internal + "cell/a.go:1.1,2.2 3 " + counts[0] + "\n" + internal + "cell/a.go:3.1,4.2 1 " + counts[1] + "\n"
		require.NoError(t, os.WriteFile(profile, []byte(text), 0o600))
		require.NoError(t, c.add(profile))
	}
	assert.InDelta(t, 75, c.percent(internal), 0)
	assert.ErrorContains(t, c.judge(), "must reach 90%")
}
