package function

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/picketdb/picket/internal/cypher/value"
)

const simpleKind = value.BoolKind | value.NumberKind | value.StringKind

var conversions = slices.Concat(
	conversion("toBoolean", simpleKind&^value.FloatKind, value.BoolKind, toBoolean),
	conversion("toInteger", simpleKind, value.IntKind, toInteger),
	conversion("toFloat", simpleKind&^value.BoolKind, value.FloatKind, toFloat),
	conversion("toString", simpleKind, value.StringKind, toString),
)

// conversion returns a function with its two other forms: one that gives null for an error, and one that does so along a list.
func conversion(name string, takes, returns value.Kind, convert func(value.Value) (value.Value, error)) []*Function {
	orNull := func(v value.Value) value.Value {
		if value.KindOf(v)&takes == 0 {
			return nil
		}
		converted, err := convert(v)
		if err != nil {
			return nil
		}
		return converted
	}
	each := func(list value.List) value.Value {
		converted := make(value.List, len(list))
		for i, item := range list {
			converted[i] = orNull(item)
		}
		return converted
	}
	return []*Function{
		unary(name, takes, returns, convert),
		unary(name+"OrNull", value.AnyKind, returns, func(v value.Value) (value.Value, error) { return orNull(v), nil }),
		unaryOf(name+"List", value.ListKind, each),
	}
}

func toBoolean(v value.Value) (value.Value, error) {
	switch v := v.(type) {
	case value.Int:
		return value.Bool(v != 0), nil
	case value.String:
		word := strings.ToLower(strings.TrimSpace(string(v)))
		if word != "true" && word != "false" {
			return nil, nil
		}
		return value.Bool(word == "true"), nil
	default:
		return v, nil
	}
}

func toInteger(v value.Value) (value.Value, error) {
	switch v := v.(type) {
	case value.Bool:
		if v {
			return value.Int(1), nil
		}
		return value.Int(0), nil
	case value.Float:
		whole, fits := v.Truncate()
		if !fits {
			return nil, notAnInteger(value.Text(v))
		}
		return whole, nil
	case value.String:
		return parseInteger(strings.TrimSpace(string(v)))
	default:
		return v, nil
	}
}

// decimal is narrower than what strconv reads, which includes "inf" and hexadecimal.
var decimal = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)

func parseInteger(text string) (value.Value, error) {
	if !decimal.MatchString(text) {
		return nil, nil
	}
	if strings.ContainsAny(text, "eE") {
		return toInteger(parseFloat(text))
	}
	// Going by way of a float would lose digits above 2^53.
	whole, _, _ := strings.Cut(text, ".")
	if strings.TrimLeft(whole, "+-") == "" {
		return value.Int(0), nil
	}
	i, err := strconv.ParseInt(whole, 10, 64)
	if err != nil {
		return nil, notAnInteger(text)
	}
	return value.Int(i), nil
}

func notAnInteger(number string) error {
	return outOfRange("toInteger() cannot fit %.40s in an integer of 64 bits", number)
}

func toFloat(v value.Value) (value.Value, error) {
	if text, ok := v.(value.String); ok {
		return parseFloat(strings.TrimSpace(string(text))), nil
	}
	return value.Float(float(v)), nil
}

// parseFloat reads all that toString writes, and returns null for what is not a number.
func parseFloat(text string) value.Value {
	if !decimal.MatchString(text) && !slices.Contains([]string{"NaN", "Infinity", "+Infinity", "-Infinity"}, text) {
		return nil
	}
	// The only error left is for a number that is too large, and it comes with the right infinity.
	f, _ := strconv.ParseFloat(text, 64)
	return value.Float(f)
}

func toString(v value.Value) (value.Value, error) {
	return value.String(value.Text(v)), nil
}
