package value

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
)

// Text returns a string as it is, a number or a boolean as toString does, a byte array in base64, and a list much as JSON does.
// What it returns for those is stored, so it must never change. Other values are as Format has them.
func Text(v Value) string {
	switch v := v.(type) {
	case String:
		return string(v)
	case Bool:
		return strconv.FormatBool(bool(v))
	case Int:
		return strconv.FormatInt(int64(v), 10)
	case Float:
		return floatText(float64(v))
	case Bytes:
		return base64.StdEncoding.EncodeToString(v)
	case List:
		return listText(v)
	default:
		return Format(v)
	}
}

func listText(list List) string {
	items := make([]string, len(list))
	for i, item := range list {
		items[i] = Text(item)
		if KindOf(item)&(StringKind|BytesKind) != 0 {
			items[i] = quote(items[i], '"')
		}
	}
	return "[" + strings.Join(items, ",") + "]"
}

// floatText has the fewest digits that read back as f, laid out as Neo4j does: 1.0, 0.001, 1.0E7, 1.5E-4.
func floatText(f float64) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	case size == 0 || (size >= 1e-3 && size < 1e7):
		return withPoint(strconv.FormatFloat(f, 'f', -1, 64))
	}
	digits, exponent, _ := strings.Cut(strconv.FormatFloat(f, 'e', -1, 64), "e")
	sign := strings.TrimPrefix(exponent[:1], "+")
	return withPoint(digits) + "E" + sign + strings.TrimLeft(exponent[1:], "0")
}

func withPoint(digits string) string {
	if strings.Contains(digits, ".") {
		return digits
	}
	return digits + ".0"
}

// quote uses only escapes that Cypher and JSON share. A byte that is not UTF-8 becomes U+FFFD.
func quote(text string, mark rune) string {
	var out strings.Builder
	out.WriteRune(mark)
	for _, r := range text {
		if r == mark || r == '\\' {
			out.WriteByte('\\')
		}
		writeVisible(&out, r)
	}
	out.WriteRune(mark)
	return out.String()
}

// writeVisible escapes a control character, which would otherwise act on a terminal.
func writeVisible(out *strings.Builder, r rune) {
	switch {
	case r == '\n':
		out.WriteString(`\n`)
	case r == '\r':
		out.WriteString(`\r`)
	case r == '\t':
		out.WriteString(`\t`)
	case unicode.IsControl(r):
		fmt.Fprintf(out, `\u%04X`, r)
	default:
		out.WriteRune(r)
	}
}
