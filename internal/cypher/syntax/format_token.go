package syntax

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/picketdb/picket/internal/cypher/value"
)

// QuoteName returns a label, a type or a key as it is written in a statement: in backticks, unless it is a plain word.
func QuoteName(name string) string {
	first, _ := utf8.DecodeRuneInString(name)
	if startsName(first) && strings.TrimLeftFunc(name, continuesName) == "" {
		return name
	}
	return inBackticks(name)
}

func inBackticks(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func (w *writer) literal(v value.Value) {
	switch v := v.(type) {
	case nil:
		w.write("null")
	case value.String:
		w.quotedString(string(v))
	case value.Float:
		text := strconv.FormatFloat(float64(v), 'g', -1, 64)
		w.write(text)
		if !strings.ContainsAny(text, ".e") {
			w.write(".0")
		}
	default:
		w.write(fmt.Sprint(v))
	}
}

func (w *writer) quotedString(text string) {
	w.write("'")
	for _, r := range text {
		switch {
		case r == '\'', r == '\\':
			w.write(`\`, string(r))
		case r == '\n':
			w.write(`\n`)
		case r == '\t':
			w.write(`\t`)
		case unicode.IsControl(r):
			w.write(fmt.Sprintf(`\u%04X`, r))
		default:
			w.WriteRune(r)
		}
	}
	w.write("'")
}

func (w *writer) parameter(name string) {
	if name != "" && strings.TrimLeftFunc(name, isDigit) == "" {
		w.write("$", name)
		return
	}
	w.write("$", QuoteName(name))
}

func (w *writer) variable(v *Variable) { w.leadingName(v.Name) }

// leadingName writes a name that starts an expression, where a reserved word or one of the keywords would mean something else.
func (w *writer) leadingName(name string, keywords ...string) {
	word := token{kind: wordToken, text: name}
	if isReserved(name) || word.isOneOf(keywords...) {
		w.write(inBackticks(name))
		return
	}
	w.write(QuoteName(name))
}

func (w *writer) labels(labels []string) {
	for _, label := range labels {
		w.write(":", QuoteName(label))
	}
}
