package edgelist

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Delimiters are those that a file may have, by name.
var Delimiters = map[string]rune{"comma": ',', "semicolon": ';', "pipe": '|', "tab": '\t', "space": ' '}

var (
	// delimiterOrder has those first that names are least likely to hold.
	delimiterOrder = []string{"tab", "comma", "semicolon", "pipe", "space"}
	quoted         = regexp.MustCompile(`"[^"]*"`)
)

func delimiterName(character string) string {
	for name, delimiter := range Delimiters {
		if character == string(delimiter) {
			return name
		}
	}
	return ""
}

// findDelimiter goes by the first rows. One that they all have counts before one that is only in some names.
func findDelimiter(text string) (string, error) {
	var rows []string
	for line := range strings.Lines(quoted.ReplaceAllString(text, "q")) {
		line = strings.TrimSpace(line)
		if strings.Trim(line, ",;") != "" && len(rows) < sampleRows {
			rows = append(rows, line)
		}
	}
	// The last may be cut short.
	if len(rows) > 2 {
		rows = rows[:len(rows)-1]
	}
	inAll := func(delimiter string) bool {
		return len(rows) > 0 && !slices.ContainsFunc(rows, func(row string) bool { return !strings.Contains(row, delimiter) })
	}
	switch {
	case inAll("\t"):
		return "tab", nil
	case inAll(",") && inAll(";"):
		return "", errors.New("its rows have both commas and semicolons: say with --delimiter which parts the columns")
	case inAll(","):
		return "comma", nil
	case inAll(";"):
		return "semicolon", nil
	case inAll("|"):
		return "pipe", nil
	}
	for _, name := range []string{"tab", "comma", "semicolon"} {
		has := func(row string) bool { return strings.ContainsRune(row, Delimiters[name]) }
		if i := slices.IndexFunc(rows, has); i == 0 && !inAll(" ") {
			return name, nil // and a row without it is a bad one
		} else if i >= 0 {
			without := rows[slices.IndexFunc(rows, func(row string) bool { return !has(row) })]
			return "", fmt.Errorf("some rows have a %s and some, such as %.40q, do not: put # before a title, or give --delimiter", name, without)
		}
	}
	return "space", nil
}

// sifDelimiter is Cytoscape's rule: tabs if there are any, and otherwise spaces.
func sifDelimiter(text []byte) string {
	if slices.Contains(text, '\t') {
		return "tab"
	}
	return "space"
}
