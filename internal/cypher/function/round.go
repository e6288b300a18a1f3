package function

import (
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/value"
)

// A remainder describes a number that lies strictly between two results.
type remainder struct {
	negative bool
	// odd is about the result that is nearer to zero.
	odd bool
	// half is -1, 0 or 1, as the number is short of halfway from that result, exactly there, or past it.
	half int
}

// A roundingMode reports whether to take the result that is further from zero.
type roundingMode func(remainder) bool

var roundingModes = map[string]roundingMode{
	"UP":        func(remainder) bool { return true },
	"DOWN":      func(remainder) bool { return false },
	"CEILING":   func(r remainder) bool { return !r.negative },
	"FLOOR":     func(r remainder) bool { return r.negative },
	"HALF_UP":   func(r remainder) bool { return r.half >= 0 },
	"HALF_DOWN": func(r remainder) bool { return r.half > 0 },
	"HALF_EVEN": func(r remainder) bool { return r.half > 0 || (r.half == 0 && r.odd) },
}

func halfCeiling(r remainder) bool { return r.half > 0 || (r.half == 0 && !r.negative) }

// round without a mode breaks ties as Neo4j does: upward for a whole number, and otherwise away from zero.
func round(_ Env, args []value.Value) (value.Value, error) {
	var precision value.Int
	if len(args) > 1 {
		precision = args[1].(value.Int)
	}
	if precision < 0 {
		return nil, outOfRange("the precision of round() cannot be negative, and is %d", precision)
	}
	mode := roundingModes["HALF_UP"]
	switch {
	case len(args) > 2:
		mode = roundingModes[str(args[2])]
	case precision == 0:
		mode = halfCeiling
	}
	if mode == nil {
		return nil, fault.New(fault.Argument, "InvalidArgumentValue", "round() has no mode %.40q: use one of %s",
			str(args[2]), strings.Join(slices.Sorted(maps.Keys(roundingModes)), ", "))
	}
	return value.Float(roundDecimal(float(args[0]), precision, mode)), nil
}

// roundDecimal works on the digits that a person sees, so that 2.675 is a tie although the nearest float is below it.
func roundDecimal(f float64, precision value.Int, awayFromZero roundingMode) float64 {
	whole, fraction, _ := strings.Cut(strconv.FormatFloat(math.Abs(f), 'f', -1, 64), ".")
	// NaN and the infinities have no fraction, and so leave here too.
	if value.Int(len(fraction)) <= precision {
		return f
	}
	kept, _ := new(big.Int).SetString(whole+fraction[:precision], 10)
	// The shortest digits end in no zero, so they compare as text.
	half := strings.Compare(fraction[precision:], "5")
	if awayFromZero(remainder{negative: f < 0, odd: kept.Bit(0) == 1, half: half}) {
		kept.Add(kept, big.NewInt(1))
	}
	if f < 0 {
		kept.Neg(kept)
	}
	scale := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(precision)), nil)
	rounded, _ := new(big.Rat).SetFrac(kept, scale).Float64()
	return rounded
}
