package syntax

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/picketdb/picket/internal/cypher/fault"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	// A wordToken is a name or a keyword. Only its place in the grammar says which.
	wordToken
	quotedNameToken
	// A numberToken starts like a number. The parser checks the rest, because the error depends on where it stands.
	numberToken
	stringToken
	parameterToken
	// A symbolToken is an operator, a punctuation mark, or any character that has no meaning.
	symbolToken
)

type token struct {
	kind tokenKind
	// reserved is set for a word that isReserved.
	reserved bool
	// text has no quotes, escapes or dollar sign.
	text string
	// start and end are offsets of bytes in the statement.
	start, end int
}

func (t token) at() At { return At(t.start + 1) }

func (t token) pos() fault.Pos { return t.at().Pos() }

// is reports whether t is the given symbol, or the given keyword in any case.
func (t token) is(text string) bool {
	// Equal lengths keep a letter such as the Kelvin sign from folding into a keyword.
	return (t.kind == wordToken || t.kind == symbolToken) && len(t.text) == len(text) && strings.EqualFold(t.text, text)
}

func (t token) isOneOf(texts ...string) bool {
	return slices.ContainsFunc(texts, t.is)
}

func (t token) isName() bool { return t.kind == wordToken || t.kind == quotedNameToken }

func (t token) isConstant() bool { return t.isOneOf("NULL", "TRUE", "FALSE") }

// An arrow may be drawn with the look-alikes that openCypher lists, though an operator may not.
func (t token) isDash() bool {
	return t.isOneOf("-", "\u00ad", "‐", "‑", "‒", "–", "—", "―", "−", "﹘", "﹣", "－")
}

func (t token) isLeftHead() bool { return t.isOneOf("<", "⟨", "〈", "﹤", "＜") }

func (t token) isRightHead() bool { return t.isOneOf(">", "⟩", "〉", "﹥", "＞") }

// isReserved reports whether a word can start an expression as a keyword, or follow one.
// Such a word is still a name wherever it cannot be the keyword.
func isReserved(word string) bool {
	switch strings.ToUpper(word) {
	case "AND", "AS", "ASC", "ASCENDING", "CALL", "CASE", "CONTAINS", "CREATE", "DELETE", "DESC", "DESCENDING", "DETACH",
		"DISTINCT", "ELSE", "END", "ENDS", "FALSE", "FOREACH", "IN", "IS", "LIMIT", "LOAD", "MATCH", "MERGE", "NOT", "NULL",
		"OFFSET", "ON", "OPTIONAL", "OR", "ORDER", "REMOVE", "RETURN", "SET", "SKIP", "STARTS", "THEN", "TRUE", "UNION",
		"UNWIND", "USE", "WHEN", "WHERE", "WITH", "XOR":
		return true
	default:
		return false
	}
}

func startsName(r rune) bool { return unicode.IsLetter(r) || unicode.In(r, unicode.Nl, unicode.Pc) }

func continuesName(r rune) bool {
	return startsName(r) || unicode.In(r, unicode.Nd, unicode.Mn, unicode.Mc, unicode.Sc)
}

// excerpt quotes a part of a statement for a message, cut short and with no control characters.
func excerpt(text string) string {
	const longest = 60
	if utf8.RuneCountInString(text) > longest {
		text = string([]rune(text)[:longest]) + "..."
	}
	return strconv.Quote(text)
}
