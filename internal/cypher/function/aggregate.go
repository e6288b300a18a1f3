package function

import (
	"math"
	"slices"

	"github.com/picketdb/picket/internal/cypher/value"
)

var aggregates = []*Function{
	aggregate("count", value.IntKind, func() Aggregator { return &counter{} }, value.AnyKind),
	aggregate("collect", value.ListKind, func() Aggregator { return &collector{items: value.List{}} }, value.AnyKind),
	aggregate("min", value.AnyKind, func() Aggregator { return &extreme{direction: -1} }, value.AnyKind),
	aggregate("max", value.AnyKind, func() Aggregator { return &extreme{direction: 1} }, value.AnyKind),
	aggregate("sum", value.NumberKind, func() Aggregator { return &summer{total: value.Int(0)} }, value.NumberKind),
	aggregate("avg", value.FloatKind, func() Aggregator { return &averager{} }, value.NumberKind),
	aggregate("stDev", value.FloatKind, func() Aggregator { return &deviation{ofSample: true} }, value.NumberKind),
	aggregate("stDevP", value.FloatKind, func() Aggregator { return &deviation{} }, value.NumberKind),
	percentileFunction("percentileCont", value.FloatKind, interpolate),
	percentileFunction("percentileDisc", value.NumberKind, nearestRank),
}

// aggregate is a function whose aggregators see only arguments that are null, or of the kinds that it takes.
func aggregate(name string, returns value.Kind, start func() Aggregator, takes ...value.Kind) *Function {
	f := &Function{Name: name, Takes: takes, Returns: returns}
	f.Aggregate = func() Aggregator { return checked{start(), f} }
	return f
}

type checked struct {
	Aggregator
	function *Function
}

func (c checked) Add(env Env, args []value.Value) error {
	if err := checkKinds(c.function.Name, c.function.Takes, args); err != nil {
		return err
	}
	return c.Aggregator.Add(env, args)
}

type counter struct{ rows value.Int }

func (c *counter) Add(Env, []value.Value) error {
	c.rows++
	return nil
}

func (c *counter) Result() (value.Value, error) { return c.rows, nil }

type collector struct{ items value.List }

func (c *collector) Add(env Env, args []value.Value) error {
	if err := env.Hold(args[0]); err != nil {
		return err
	}
	c.items = append(c.items, args[0])
	return nil
}

func (c *collector) Result() (value.Value, error) { return slices.Clip(c.items), nil }

// An extreme keeps the value that is furthest in a direction of value.Order.
type extreme struct {
	direction int
	best      value.Value
	// held is the size of the last value that it has counted against the statement's memory.
	held int
}

func (e *extreme) Add(env Env, args []value.Value) error {
	if e.best != nil && value.Order(args[0], e.best) != e.direction {
		return nil
	}
	e.best = args[0]

	// What is held is never given back, so to hold every new best would charge a sorted input for all of its rows.
	var meter value.Meter
	size, _, err := meter.Measure(e.best, maxBytes)
	if err != nil || size/2 < e.held {
		return err
	}
	e.held = size
	return env.Hold(e.best)
}

func (e *extreme) Result() (value.Value, error) { return e.best, nil }

// A summer's total is an exact integer until it meets a float.
type summer struct{ total value.Value }

func (s *summer) Add(_ Env, args []value.Value) error {
	total, err := value.Add(s.total, args[0])
	if err != nil {
		return err
	}
	s.total = total
	return nil
}

func (s *summer) Result() (value.Value, error) { return s.total, nil }

type averager struct{ total, count float64 }

func (a *averager) Add(_ Env, args []value.Value) error {
	a.total += float(args[0])
	a.count++
	return nil
}

func (a *averager) Result() (value.Value, error) {
	if a.count == 0 {
		return nil, nil
	}
	return value.Float(a.total / a.count), nil
}

// A deviation uses Welford's method, which keeps no values, and stays accurate when they are large and close together.
type deviation struct {
	ofSample    bool
	count, mean float64
	// squares is the sum of the squared distances from the mean.
	squares float64
}

func (d *deviation) Add(_ Env, args []value.Value) error {
	x := float(args[0])
	distance := x - d.mean
	d.count++
	d.mean += distance / d.count
	d.squares += distance * (x - d.mean)
	return nil
}

func (d *deviation) Result() (value.Value, error) {
	if d.count < 2 {
		return value.Float(0), nil
	}
	divisor := d.count
	if d.ofSample {
		divisor--
	}
	return value.Float(math.Sqrt(d.squares / divisor)), nil
}
