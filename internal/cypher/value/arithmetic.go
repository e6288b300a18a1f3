package value

import (
	"math"
	"slices"

	"github.com/picketdb/picket/internal/cypher/fault"
)

// Add adds numbers, and joins lists or strings. Anything may be joined to a list, and a number to a string.
func Add(a, b Value) (Value, error) {
	if a == nil || b == nil {
		return nil, nil
	}
	kinds := a.Kind() | b.Kind()
	switch {
	case kinds&ListKind != 0:
		return slices.Concat(asList(a), asList(b)), nil
	case kinds&^NumberKind == StringKind:
		return String(Text(a) + Text(b)), nil
	default:
		return arithmetic("+", a, b, addInts, func(x, y float64) float64 { return x + y })
	}
}

// Subtract is a - b.
func Subtract(a, b Value) (Value, error) {
	return arithmetic("-", a, b, subtractInts, func(x, y float64) float64 { return x - y })
}

// Multiply is a * b.
func Multiply(a, b Value) (Value, error) {
	return arithmetic("*", a, b, multiplyInts, func(x, y float64) float64 { return x * y })
}

// Divide is a / b. Of two integers it rounds toward zero, and only then is a zero divisor an error.
func Divide(a, b Value) (Value, error) {
	return arithmetic("/", a, b, divideInts, func(x, y float64) float64 { return x / y })
}

// Modulo is a % b, which has the sign of a.
func Modulo(a, b Value) (Value, error) {
	return arithmetic("%", a, b, moduloInts, math.Mod)
}

// Power is a ^ b, which is a float even for two integers.
func Power(a, b Value) (Value, error) {
	return arithmetic("^", a, b, powerInts, math.Pow)
}

// Negate is -v.
func Negate(v Value) (Value, error) {
	switch v := v.(type) {
	case nil:
		return nil, nil
	case Float:
		return -v, nil
	case Int:
		if v == math.MinInt64 {
			return nil, fault.New(fault.Arithmetic, "IntegerOverflow", "integer overflow: -(%d) does not fit in 64 bits", v)
		}
		return -v, nil
	default:
		return nil, wrongType("cannot negate %s", v.Kind())
	}
}

// AsFloat returns the float that is nearest to a number, and false for any other value.
func AsFloat(v Value) (float64, bool) {
	switch v := v.(type) {
	case Int:
		return float64(v), true
	case Float:
		return float64(v), true
	default:
		return 0, false
	}
}

func asList(v Value) List {
	if list, ok := v.(List); ok {
		return list
	}
	return List{v}
}

// arithmetic applies onInts to two integers, and onFloats to any other two numbers.
func arithmetic(operator string, a, b Value, onInts func(x, y Int) (Value, error), onFloats func(x, y float64) float64) (Value, error) {
	if a == nil || b == nil {
		return nil, nil
	}
	if a.Kind()|b.Kind() == IntKind {
		return onInts(a.(Int), b.(Int))
	}
	x, aIsNumber := AsFloat(a)
	y, bIsNumber := AsFloat(b)
	if !aIsNumber || !bIsNumber {
		return nil, wrongType("cannot apply %s to %s and %s", operator, a.Kind(), b.Kind())
	}
	return Float(onFloats(x, y)), nil
}

func addInts(x, y Int) (Value, error) {
	sum := x + y
	if (sum > x) != (y > 0) {
		return nil, overflow(x, "+", y)
	}
	return sum, nil
}

func subtractInts(x, y Int) (Value, error) {
	difference := x - y
	if (difference < x) != (y > 0) {
		return nil, overflow(x, "-", y)
	}
	return difference, nil
}

func multiplyInts(x, y Int) (Value, error) {
	product := x * y
	// Dividing back misses the one case in which the division wraps too.
	if (y != 0 && product/y != x) || (x == math.MinInt64 && y == -1) {
		return nil, overflow(x, "*", y)
	}
	return product, nil
}

func divideInts(x, y Int) (Value, error) {
	if y == 0 {
		return nil, divisionByZero(x, "/")
	}
	if x == math.MinInt64 && y == -1 {
		return nil, overflow(x, "/", y)
	}
	return x / y, nil
}

func moduloInts(x, y Int) (Value, error) {
	if y == 0 {
		return nil, divisionByZero(x, "%")
	}
	return x % y, nil
}

func powerInts(x, y Int) (Value, error) {
	return Float(math.Pow(float64(x), float64(y))), nil
}

func overflow(x Int, operator string, y Int) error {
	return fault.New(fault.Arithmetic, "IntegerOverflow", "integer overflow: %d %s %d does not fit in 64 bits", x, operator, y)
}

func divisionByZero(x Int, operator string) error {
	return fault.New(fault.Arithmetic, "DivisionByZero", "division by zero: %d %s 0", x, operator)
}

func wrongType(format string, args ...any) error {
	return fault.New(fault.Type, "InvalidArgumentType", format, args...)
}
