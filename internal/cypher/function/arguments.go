package function

import (
	"math"
	"slices"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/value"
)

// strict guards a Call: it is reached only with arguments of the kinds that f Takes, and any null makes the result null.
func strict(f Function) *Function {
	call := f.Call
	f.Call = func(env Env, args []value.Value) (value.Value, error) {
		err := checkKinds(f.Name, f.Takes, args)
		if err != nil || slices.Contains(args, nil) {
			return nil, err
		}
		return call(env, args)
	}
	return &f
}

// unary is a strict function that needs nothing but its one argument.
func unary(name string, takes, returns value.Kind, call func(value.Value) (value.Value, error)) *Function {
	return strict(Function{
		Name: name, Takes: []value.Kind{takes}, Returns: returns,
		Call: func(_ Env, args []value.Value) (value.Value, error) { return call(args[0]) },
	})
}

// unaryOf is a unary function that takes one kind, and cannot fail on it.
func unaryOf[T value.Value](name string, returns value.Kind, call func(T) value.Value) *Function {
	var zero T
	return unary(name, zero.Kind(), returns, func(v value.Value) (value.Value, error) { return call(v.(T)), nil })
}

// nullary is a function of no arguments.
func nullary(f Function, call func(Env) value.Value) *Function {
	f.Call = func(env Env, _ []value.Value) (value.Value, error) { return call(env), nil }
	return &f
}

// checkKinds lets any argument be null.
func checkKinds(name string, takes []value.Kind, args []value.Value) error {
	for i := range min(len(args), len(takes)) {
		if args[i] != nil && args[i].Kind()&takes[i] == 0 {
			return wrongKind(name, i, takes[i], args[i])
		}
	}
	return nil
}

func wrongKind(name string, index int, takes value.Kind, got value.Value) error {
	return fault.New(fault.Type, "InvalidArgumentValue", "argument %d of %s() must be %s, not %s", index+1, name, takes, value.KindOf(got))
}

func outOfRange(format string, args ...any) error {
	return fault.New(fault.Argument, "NumberOutOfRange", format, args...)
}

// maxBytes bounds a new value whatever an Env allows, because to ask the runtime for far too much is a panic.
const maxBytes = math.MaxInt32

// allow asks for room for a value of base bytes, and count pieces of each bytes. None of the three is negative.
func allow(env Env, base, count, each int) error {
	size := math.MaxInt
	if each == 0 || count <= (math.MaxInt-base)/each {
		size = base + count*each
	}
	if err := env.Allow(size); err != nil {
		return err
	}
	if size > maxBytes {
		return fault.New(fault.Memory, "", "a function's result would take more than %d bytes", maxBytes)
	}
	return nil
}
