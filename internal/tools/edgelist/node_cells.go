package edgelist

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/picketdb/picket/internal/cypher/value"
)

// A cellKind is what a cell, or each element of its list, becomes.
type cellKind string

const (
	textCell    cellKind = "string"
	integerCell cellKind = "int"
	floatCell   cellKind = "float"
	booleanCell cellKind = "boolean"
)

// element is one of a list that has semicolons between them. Neptune writes a semicolon within one as \;.
var element = regexp.MustCompile(`(?s)(\\;|[^;])+`)

// A cellType says how a column's cells become values.
type cellType struct {
	kind cellKind
	list bool
	// decimalComma is set if 1,5 is one and a half.
	decimalComma bool
}

// declaredType reads a type of Neo4j's importer or of Neptune. Those that the engine lacks, such as dates, stay text.
func declaredType(name string, list bool) *cellType {
	t := &cellType{kind: textCell, list: list}
	switch strings.ToLower(name) {
	case "byte", "short", "int", "long":
		t.kind = integerCell
	case "float", "double":
		t.kind = floatCell
	case "bool", "boolean":
		t.kind = booleanCell
	}
	return t
}

// String is the type as a header would declare it.
func (t cellType) String() string {
	if t.list {
		return string(t.kind) + "[]"
	}
	return string(t.kind)
}

// isNoValue knows what tools write for an empty cell.
func isNoValue(cell string) bool {
	return slices.Contains(noValues, cell) || slices.Contains(sheetErrors, cell)
}

// isEmpty reports whether a cell gives no property. In text, NA and None may be meant as they stand.
func (t cellType) isEmpty(cell string) bool {
	return cell == "" || t.kind != textCell && isNoValue(cell)
}

func (t cellType) parse(cell string) (value.Value, error) {
	if !t.list {
		return t.parseOne(cell)
	}
	list := value.List{}
	for _, text := range element.FindAllString(cell, -1) {
		v, err := t.parseOne(strings.ReplaceAll(strings.TrimSpace(text), `\;`, ";"))
		if err != nil {
			return nil, err
		}
		list = append(list, v)
	}
	return list, nil
}

func (t cellType) parseOne(text string) (value.Value, error) {
	switch t.kind {
	case integerCell:
		i, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("%.40q is not a whole number of 64 bits", text)
		}
		return value.Int(i), nil
	case floatCell:
		if t.decimalComma {
			text = strings.Replace(text, ",", ".", 1)
		}
		f, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return nil, fmt.Errorf("%.40q is not a number such as 1234.5", text)
		}
		return value.Float(f), nil
	case booleanCell:
		b, err := strconv.ParseBool(strings.ToLower(text))
		if err != nil {
			return nil, fmt.Errorf("%.40q is not true or false", text)
		}
		return value.Bool(b), nil
	default:
		return value.String(text), nil
	}
}

// splitLabels reads Person;Actor, or :Person:Actor as APOC writes it.
func splitLabels(cell string) []string {
	separator := ";"
	if strings.HasPrefix(cell, ":") {
		separator = ":"
	}
	return filledCells(row{cells: tidy(strings.Split(cell, separator))})
}
