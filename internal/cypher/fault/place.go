package fault

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// excerptReach is how many characters of a long line are shown on each side of a place.
const excerptReach = 60

// Locate writes out the place of an Error in the statement's text, and returns err. Other errors stay as they are.
func Locate(err error, text string) error {
	e, ok := errors.AsType[*Error](err)
	if !ok || e.Pos == 0 || e.Place != "" {
		return err
	}
	offset := min(int(e.Pos)-1, len(text))
	lineStart := strings.LastIndexByte(text[:offset], '\n') + 1
	restOfLine, _, _ := strings.Cut(text[offset:], "\n")
	before, after := printable(text[lineStart:offset]), printable(strings.TrimRight(restOfLine, "\r"))
	line, column := strings.Count(text[:offset], "\n")+1, len(before)+1

	before, after = before[max(0, len(before)-excerptReach):], after[:min(len(after), excerptReach)]
	e.Place = fmt.Sprintf("(line %d, column %d)\n  %s%s\n  %s^", line, column, string(before), string(after), strings.Repeat(" ", len(before)))
	return err
}

// printable keeps a statement's control characters from reaching a terminal, and its tabs from moving the caret.
func printable(text string) []rune {
	shown := make([]rune, 0, utf8.RuneCountInString(text))
	for _, r := range text {
		if unicode.IsControl(r) {
			r = ' '
		}
		shown = append(shown, r)
	}
	return shown
}

// Place gives an Error a place unless it has one, and returns err. Other errors stay as they are.
func Place(err error, pos Pos) error {
	if e, ok := errors.AsType[*Error](err); ok && e.Pos == 0 {
		e.Pos = pos
	}
	return err
}
