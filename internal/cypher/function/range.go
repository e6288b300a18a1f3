package function

import (
	"iter"
	"math"
	"slices"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/value"
)

// Range yields the elements of range(args...), and makes no list. Where that is null, it yields nothing, as UNWIND does.
func Range(args []value.Value) (iter.Seq[value.Value], error) {
	if slices.Contains(args, nil) {
		return func(func(value.Value) bool) {}, nil
	}
	p, err := newProgression(args)
	if err != nil {
		return nil, err
	}
	return p.all, nil
}

func rangeList(env Env, args []value.Value) (value.Value, error) {
	if slices.Contains(args, nil) {
		return nil, nil
	}
	p, err := newProgression(args)
	if err != nil {
		return nil, err
	}
	count := p.count()
	if err := allow(env, 0, count, value.ItemSize); err != nil {
		return nil, err
	}
	return slices.AppendSeq(make(value.List, 0, count), p.all), nil
}

// A progression includes its end, if a step lands on it.
type progression struct{ start, end, step value.Int }

func newProgression(args []value.Value) (progression, error) {
	numbers := [3]value.Int{2: 1}
	for i := range min(len(args), len(numbers)) {
		number, ok := args[i].(value.Int)
		if !ok {
			return progression{}, fault.New(fault.Argument, "InvalidArgumentType",
				"argument %d of range() must be an integer, not %s", i+1, value.KindOf(args[i]))
		}
		numbers[i] = number
	}
	p := progression{start: numbers[0], end: numbers[1], step: numbers[2]}
	if p.step == 0 {
		return progression{}, outOfRange("the step of range() cannot be 0")
	}
	return p, nil
}

// count stops at MaxInt, which is more than any statement has the time or the room for.
func (p progression) count() int {
	// Only an unsigned integer holds the distance between any two signed ones.
	low, high, stride := p.start, p.end, uint64(p.step)
	if p.step < 0 {
		low, high, stride = p.end, p.start, -stride
	}
	if low > high {
		return 0
	}
	steps := (uint64(high) - uint64(low)) / stride
	return int(min(steps, math.MaxInt-1)) + 1
}

func (p progression) all(yield func(value.Value) bool) {
	next := p.start
	for range p.count() {
		if !yield(next) {
			return
		}
		next += p.step
	}
}
