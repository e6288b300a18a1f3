package function

import (
	"math"
	"slices"

	"github.com/picketdb/picket/internal/cypher/value"
)

// A picker finds the number that lies a fraction of the way along one or more.
type picker func(sorted value.List, fraction float64) value.Value

func percentileFunction(name string, returns value.Kind, pick picker) *Function {
	start := func() Aggregator { return &percentile{name: name, pick: pick} }
	return aggregate(name, returns, start, value.NumberKind, value.NumberKind)
}

// A percentile checks the fraction of every row, and uses that of the first.
type percentile struct {
	name     string
	pick     picker
	fraction float64
	numbers  collector
}

func (p *percentile) Add(env Env, args []value.Value) error {
	fraction, ok := value.AsFloat(args[1])
	if !ok {
		return wrongKind(p.name, 1, value.NumberKind, args[1])
	}
	if fraction < 0 || fraction > 1 || math.IsNaN(fraction) {
		return outOfRange("the percentile of %s() must be from 0.0 to 1.0, not %s", p.name, value.Text(args[1]))
	}
	if len(p.numbers.items) == 0 {
		p.fraction = fraction
	}
	return p.numbers.Add(env, args)
}

func (p *percentile) Result() (value.Value, error) {
	if len(p.numbers.items) == 0 {
		return nil, nil
	}
	slices.SortFunc(p.numbers.items, value.Order)
	return p.pick(p.numbers.items, p.fraction), nil
}

func nearestRank(sorted value.List, fraction float64) value.Value {
	rank := int(math.Ceil(fraction * float64(len(sorted))))
	return sorted[max(rank, 1)-1]
}

func interpolate(sorted value.List, fraction float64) value.Value {
	position := fraction * float64(len(sorted)-1)
	below, above := float(sorted[int(position)]), float(sorted[int(math.Ceil(position))])
	if below == above {
		return value.Float(below)
	}
	weight := position - math.Floor(position)
	return value.Float(below*(1-weight) + above*weight)
}
