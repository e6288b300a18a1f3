package value

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
)

func nested(depth int) Value {
	var v Value
	for range depth {
		v = List{v}
	}
	return v
}

func measure(t *testing.T, m *Meter, v Value, limit int) (whole, fresh int) {
	t.Helper()
	whole, fresh, err := m.Measure(v, limit)
	require.NoError(t, err)
	return whole, fresh
}

func TestMeterStopsAtTheLimit(t *testing.T) {
	var doubled Value
	for range MaxDepth {
		doubled = List{doubled, doubled}
	}
	for _, limit := range []int{0, 1 << 30, math.MaxInt - 1} {
		whole, _ := measure(t, &Meter{}, doubled, limit)
		assert.Greater(t, whole, limit)
	}
}

func TestMeterRemembersAPartThatEveryRowHas(t *testing.T) {
	var m Meter
	shared := make(List, 10_000)
	measure(t, &m, shared, 2*largeSize)
	size, fresh := measure(t, &m, shared, math.MaxInt)
	require.Equal(t, 10_001*ItemSize, size, "a measure that was cut short is not remembered")
	require.Equal(t, size, fresh)

	for range 100 {
		whole, fresh := measure(t, &m, List{shared, String(strings.Repeat("x", 5000))}, math.MaxInt)
		require.Equal(t, 5000+3*ItemSize, fresh)
		require.Equal(t, size+5000+2*ItemSize, whole)
	}
}

func TestMeterRefusesDepthAlsoThroughARememberedPart(t *testing.T) {
	var m Meter
	deepest := nested(MaxDepth)
	measure(t, &m, deepest, math.MaxInt)
	for _, meter := range []*Meter{&m, {}} {
		_, _, err := meter.Measure(Map{"k": deepest}, math.MaxInt)
		require.ErrorIs(t, err, picket.ErrTooLarge)
	}
}

func TestMeterCountsLabelsAndProperties(t *testing.T) {
	text := strings.Repeat("x", 5000)
	node := &Node{Labels: []string{text}, Properties: Map{"k": String(text)}}
	whole, _ := measure(t, &Meter{}, &Path{Nodes: []*Node{node}}, math.MaxInt)
	assert.InDelta(t, 10_000, whole, 500)
}
