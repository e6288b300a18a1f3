package edgelist

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A column with no declared type holds numbers or booleans only if every cell is one, and is written as one is.
// So it never has mixed types, and 007, +47 and 12E3 keep their spelling.

const (
	// maxExactInteger is the last up to which a float holds every whole number.
	maxExactInteger = 1 << 53
	// maxFloatDigits is as many as a float needs. NumPy writes 19, though with an exponent.
	maxFloatDigits = 17
)

var (
	plainInteger = regexp.MustCompile(`^(0|-?[1-9]\d*)$`)
	pointDecimal = regexp.MustCompile(`^-?((0|[1-9]\d*)?\.\d+([eE][-+]?\d{1,3})?|[1-9][eE][-+]\d{1,3}|inf|Inf|Infinity)$`)
	commaDecimal = regexp.MustCompile(`^-?(0|[1-9]\d*),\d+$`)
	// thousands may be a whole number with a separator.
	thousands = regexp.MustCompile(`^-?[1-9]\d{0,2},\d{3}$`)

	// codeHeading is for what is written in digits, and is no quantity. Another file's zip codes may start with 0, and version 1.10 is not 1.1.
	codeHeading = regexp.MustCompile(`(^| )(zip|(zip|post|postal) ?code|plz|(tele)?phone|tel|fax|isbn|ssn|version)( (number|no))?$`)
	wordBreak   = regexp.MustCompile(`(\p{Ll})(\p{Lu})|[-_. ]+`)
)

// A spelling is a set of the types that a cell could have.
type spelling uint8

const (
	asInteger spelling = 1 << iota
	asPointFloat
	asCommaFloat
	asBoolean
)

func spellingOf(cell string) spelling {
	switch {
	case plainInteger.MatchString(cell):
		i, err := strconv.ParseInt(cell, 10, 64)
		if err != nil {
			return 0
		}
		if i < -maxExactInteger || i > maxExactInteger {
			return asInteger
		}
		return asInteger | asPointFloat | asCommaFloat
	case pointDecimal.MatchString(cell) && fitsFloat(cell):
		return asPointFloat
	case commaDecimal.MatchString(cell) && fitsFloat(strings.Replace(cell, ",", ".", 1)):
		return asCommaFloat
	case strings.EqualFold(cell, "true"), strings.EqualFold(cell, "false"):
		return asBoolean
	}
	return 0
}

func fitsFloat(decimal string) bool {
	_, err := strconv.ParseFloat(decimal, 64)
	digits := strings.Trim(strings.Replace(decimal, ".", "", 1), "-0")
	return err == nil && (len(digits) <= maxFloatDigits || strings.ContainsAny(decimal, "eE"))
}

// A census is what the cells of a column have shown so far.
type census struct {
	// cells counts those with a value, and numbers those of them that have only the characters of a number.
	cells, numbers int
	// ruledOut has the types that some cell does not fit, and odd is the cell that ruled out the last.
	ruledOut spelling
	odd      string
	oddLine  int
	// sureComma is set by a comma that cannot part thousands.
	sureComma bool
	// missing counts cells such as NA.
	missing int
}

func (c *census) add(cell string, line int) {
	if isNoValue(cell) {
		c.missing++
		return
	}
	c.cells++
	if strings.Trim(strings.TrimLeft(cell, "+-"), " .,0123456789") == "" {
		c.numbers++
	}
	if c.odd != "" {
		return
	}
	fits := spellingOf(cell)
	c.ruledOut |= ^fits
	c.sureComma = c.sureComma || fits == asCommaFloat && !thousands.MatchString(cell)
	if ^c.ruledOut == 0 {
		c.odd, c.oddLine = cell, line
	}
}

// decide returns the type of the column with a key, and a note if it is text that looks like numbers.
func (c *census) decide(key, delimiter string) (t cellType, note string) {
	fits := ^c.ruledOut
	text := cellType{kind: textCell}
	whyText := func(format string, args ...any) string {
		return fmt.Sprintf("%.40q is text, since %s; a heading such as %.50q sets a type", key, fmt.Sprintf(format, args...), key+":float")
	}
	switch {
	case c.cells == 0, fits == 0 && 2*c.numbers < c.cells:
		return text, ""
	case fits == 0:
		return text, whyText("line %d has %.40q", c.oddLine, c.odd)
	case fits == asBoolean:
		t.kind = booleanCell
	case codeHeading.MatchString(strings.ToLower(wordBreak.ReplaceAllString(key, "$1 $2"))):
		return text, whyText("it is called as a code is")
	case fits&asInteger != 0:
		t.kind = integerCell
	case fits&asPointFloat != 0:
		t.kind = floatCell
	// Where commas part the columns, 1,5 is more likely a list. Where they are not the decimal mark, 1,500 is a thousand and a half.
	case c.sureComma && delimiter != "comma":
		t = cellType{kind: floatCell, decimalComma: true}
	default:
		return text, fmt.Sprintf("%.40q is text, since its commas may not be decimal marks; write numbers as 1234.5", key)
	}
	return t, ""
}
