package edgelist

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// networkx ends each row with the edge's attributes as Python prints them, and quotes nothing: a b {'weight': 3}.

var (
	// dictionaryAtEnd has the delimiter and the dictionary as its groups.
	dictionaryAtEnd = regexp.MustCompile(`([ ,;|\t])(\{(?:['"\d].*)?\})[ \t]*$`)
	// networkxRow has no quote before its dictionary, where a CSV file might have one in a quoted cell.
	networkxRow = regexp.MustCompile(`^[^"]+` + dictionaryAtEnd.String())
	// numpyScalar is how numpy prints a number or a string.
	numpyScalar = regexp.MustCompile(`^np\.(?:float|int|uint|str_)\d*\((.*)\)$`)
	pythonOnly  = regexp.MustCompile(`\\\\|\\x[[:xdigit:]]{2}|\\?['"]`)
)

// quoteDictionary makes one cell of the dictionary that a line ends in.
func quoteDictionary(line []byte) []byte {
	at := dictionaryAtEnd.FindSubmatchIndex(line)
	if at == nil {
		return line
	}
	quote := []byte(`"`)
	return slices.Concat(line[:at[4]], quote, bytes.ReplaceAll(line[at[4]:at[5]], quote, []byte(`""`)), quote)
}

// parseDictionary gives a string as its text, None as nothing, and any other value as it is written.
func parseDictionary(cell string) (map[string]string, error) {
	inner, opened := strings.CutPrefix(cell, "{")
	inner, closed := strings.CutSuffix(inner, "}")
	bad := func() error { return fmt.Errorf("%.60q is not a dictionary as Python prints one", cell) }
	if !opened || !closed {
		return nil, bad()
	}
	entries := map[string]string{}
	for inner != "" {
		name, rest, nameOK := cutLiteral(inner, ':')
		value, rest, valueOK := cutLiteral(rest, ',')
		if !nameOK || !valueOK {
			return nil, bad()
		}
		entries[name], inner = value, rest
	}
	return entries, nil
}

// cutLiteral reads up to the first separator that is in no string and no brackets, or else to the end.
func cutLiteral(text string, separator byte) (value, rest string, ok bool) {
	var (
		quote byte
		depth int
	)
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == '\\':
			i++
		case c == quote:
			quote = 0
		case quote != 0:
		case c == '\'' || c == '"':
			quote = c
		case c == '(' || c == '[' || c == '{':
			depth++
		case c == ')' || c == ']' || c == '}':
			depth--
		case c == separator && depth == 0:
			value, ok = literalText(text[:i])
			return value, text[i+1:], ok
		}
	}
	value, ok = literalText(text)
	return value, "", ok && quote == 0 && depth == 0
}

func literalText(literal string) (string, bool) {
	literal = numpyScalar.ReplaceAllString(strings.TrimSpace(literal), "$1")
	switch {
	case literal == "":
		return "", false
	case literal == "None":
		return "", true
	case literal[0] != '\'' && literal[0] != '"':
		return literal, true
	case len(literal) < 2 || literal[len(literal)-1] != literal[0]:
		return "", false
	}
	text, err := strconv.Unquote(`"` + pythonOnly.ReplaceAllStringFunc(literal[1:len(literal)-1], escapeForGo) + `"`)
	return text, err == nil
}

// escapeForGo covers where Python's strings differ from Go's: in their quotes, and in that \xa0 is a character and not a byte.
func escapeForGo(part string) string {
	switch {
	case strings.HasPrefix(part, `\x`):
		return `\u00` + part[2:]
	case strings.HasSuffix(part, `'`):
		return `'`
	case strings.HasSuffix(part, `"`):
		return `\"`
	}
	return part
}
