package function

import (
	"math"
	"math/rand/v2"

	"github.com/picketdb/picket/internal/cypher/value"
)

var mathFunctions = []*Function{
	unary("abs", value.NumberKind, value.NumberKind, abs),
	unary("sign", value.NumberKind, value.IntKind, sign),
	unary("isNaN", value.NumberKind, value.BoolKind, func(v value.Value) (value.Value, error) { return value.Bool(math.IsNaN(float(v))), nil }),
	onFloat("ceil", math.Ceil),
	onFloat("floor", math.Floor),
	strict(Function{
		Name: "round", Takes: []value.Kind{value.NumberKind, value.IntKind, value.StringKind}, Optional: 2, Returns: value.FloatKind, Call: round,
	}),
	onFloat("sqrt", math.Sqrt),
	onFloat("exp", math.Exp),
	onFloat("log", math.Log),
	onFloat("log10", log10),
	onFloat("sin", math.Sin),
	onFloat("cos", math.Cos),
	onFloat("tan", math.Tan),
	onFloat("cot", func(x float64) float64 { return 1 / math.Tan(x) }),
	onFloat("asin", math.Asin),
	onFloat("acos", math.Acos),
	onFloat("atan", math.Atan),
	strict(Function{Name: "atan2", Takes: []value.Kind{value.NumberKind, value.NumberKind}, Returns: value.FloatKind, Call: atan2}),
	onFloat("haversin", func(x float64) float64 { return (1 - math.Cos(x)) / 2 }),
	onFloat("degrees", func(x float64) float64 { return x * (180 / math.Pi) }),
	onFloat("radians", func(x float64) float64 { return x * (math.Pi / 180) }),
	nullary(Function{Name: "e", Returns: value.FloatKind}, func(Env) value.Value { return value.Float(math.E) }),
	nullary(Function{Name: "pi", Returns: value.FloatKind}, func(Env) value.Value { return value.Float(math.Pi) }),
	nullary(Function{Name: "rand", Returns: value.FloatKind, Random: true}, func(Env) value.Value { return value.Float(rand.Float64()) }),
}

// float is for an argument that is known to be a number.
func float(number value.Value) float64 {
	f, _ := value.AsFloat(number)
	return f
}

func onFloat(name string, compute func(float64) float64) *Function {
	return unary(name, value.NumberKind, value.FloatKind, func(v value.Value) (value.Value, error) { return value.Float(compute(float(v))), nil })
}

func abs(number value.Value) (value.Value, error) {
	if math.Signbit(float(number)) {
		return value.Negate(number)
	}
	return number, nil
}

func sign(number value.Value) (value.Value, error) {
	switch f := float(number); {
	case f > 0:
		return value.Int(1), nil
	case f < 0:
		return value.Int(-1), nil
	default:
		return value.Int(0), nil
	}
}

// log10 is exact for a power of ten. With math.Log10 alone, floor(log10(x)) is one too few for some of them.
func log10(x float64) float64 {
	estimate := math.Log10(x)
	nearest := math.Round(estimate)
	if math.Pow(10, nearest) == x {
		return nearest
	}
	return estimate
}

func atan2(_ Env, args []value.Value) (value.Value, error) {
	return value.Float(math.Atan2(float(args[0]), float(args[1]))), nil
}
