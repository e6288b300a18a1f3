package function

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/value"
)

var stringFunctions = []*Function{
	unaryOf("char_length", value.IntKind, charLength),
	unaryOf("character_length", value.IntKind, charLength),
	rewriting("toLower", strings.ToLower),
	rewriting("lower", strings.ToLower),
	rewriting("toUpper", strings.ToUpper),
	rewriting("upper", strings.ToUpper),
	rewriting("trim", strings.TrimSpace),
	trimming("btrim", strings.TrimFunc),
	trimming("ltrim", strings.TrimLeftFunc),
	trimming("rtrim", strings.TrimRightFunc),
	cutting("left", 0, left),
	cutting("right", 0, right),
	cutting("substring", 1, substring),
	strict(Function{Name: "replace", Takes: []value.Kind{value.StringKind, value.StringKind, value.StringKind}, Returns: value.StringKind, Call: replace}),
	strict(Function{Name: "split", Takes: []value.Kind{value.StringKind, value.StringKind | value.ListKind}, Returns: value.ListKind, Call: split}),
}

// str is for an argument whose kind has been checked.
func str(v value.Value) string { return string(v.(value.String)) }

func charLength(text value.String) value.Value {
	return value.Int(utf8.RuneCountInString(string(text)))
}

func rewriting(name string, rewrite func(string) string) *Function {
	return unaryOf(name, value.StringKind, func(text value.String) value.Value { return value.String(rewrite(string(text))) })
}

// trimming is a function that removes white space, or else the characters of its second argument.
func trimming(name string, trim func(text string, unwanted func(rune) bool) string) *Function {
	call := func(_ Env, args []value.Value) (value.Value, error) {
		if len(args) == 1 {
			return value.String(trim(str(args[0]), unicode.IsSpace)), nil
		}
		// A set keeps the time linear when both strings are long.
		unwanted := map[rune]bool{}
		for _, r := range str(args[1]) {
			unwanted[r] = true
		}
		return value.String(trim(str(args[0]), func(r rune) bool { return unwanted[r] })), nil
	}
	return strict(Function{Name: name, Takes: []value.Kind{value.StringKind, value.StringKind}, Optional: 1, Returns: value.StringKind, Call: call})
}

// cutting is a function of a string and one or more counts of characters. openCypher makes a null count an error.
func cutting(name string, optional int, cut func(text string, counts []value.Int) string) *Function {
	takes := []value.Kind{value.StringKind, value.IntKind, value.IntKind}[:2+optional]
	call := func(_ Env, args []value.Value) (value.Value, error) {
		err := checkKinds(name, takes, args)
		if err != nil || args[0] == nil {
			return nil, err
		}
		var counts []value.Int
		for i := 1; i < len(args); i++ {
			count, ok := args[i].(value.Int)
			if !ok {
				return nil, wrongKind(name, i, value.IntKind, args[i])
			}
			if count < 0 {
				return nil, outOfRange("argument %d of %s() cannot be negative, and is %d", i+1, name, count)
			}
			counts = append(counts, count)
		}
		// A copy lets a long string go, where a few characters of it would keep it all in memory.
		return value.String(strings.Clone(cut(str(args[0]), counts))), nil
	}
	return &Function{Name: name, Takes: takes, Optional: optional, Returns: value.StringKind, Call: call}
}

func left(text string, counts []value.Int) string {
	return text[:offsetAfter(text, counts[0])]
}

func right(text string, counts []value.Int) string {
	return text[offsetAfter(text, value.Int(utf8.RuneCountInString(text))-counts[0]):]
}

func substring(text string, counts []value.Int) string {
	rest := text[offsetAfter(text, counts[0]):]
	if len(counts) == 1 {
		return rest
	}
	return rest[:offsetAfter(rest, counts[1])]
}

// offsetAfter returns how many bytes the first characters of text take.
func offsetAfter(text string, characters value.Int) int {
	for offset := range text {
		if characters <= 0 {
			return offset
		}
		characters--
	}
	return len(text)
}

func replace(env Env, args []value.Value) (value.Value, error) {
	text, search, replacement := str(args[0]), str(args[1]), str(args[2])
	count := strings.Count(text, search)
	if err := allow(env, len(text)-count*len(search), count, len(replacement)); err != nil {
		return nil, err
	}
	return value.String(strings.ReplaceAll(text, search, replacement)), nil
}

// split cuts at a delimiter, or at each of a list of them in turn. The empty delimiter lies between any two characters.
func split(env Env, args []value.Value) (value.Value, error) {
	delimiters, ok := args[1].(value.List)
	if !ok {
		delimiters = value.List{args[1]}
	}
	text := str(args[0])
	pieces := []string{text}
	for _, delimiter := range delimiters {
		if delimiter == nil {
			return nil, nil
		}
		if delimiter.Kind() != value.StringKind {
			return nil, fault.New(fault.Type, "InvalidArgumentValue", "a delimiter of split() must be a string, not %s", delimiter.Kind())
		}
		count := len(pieces)
		for _, piece := range pieces {
			count += strings.Count(piece, str(delimiter))
		}
		if err := allow(env, len(text), count, value.ItemSize); err != nil {
			return nil, err
		}
		pieces = splitEach(pieces, str(delimiter))
	}
	return listOfStrings(pieces), nil
}

func splitEach(texts []string, delimiter string) []string {
	var pieces []string
	for _, text := range texts {
		// The standard library makes no piece of an empty text with an empty delimiter, and Cypher makes one.
		if text == "" {
			pieces = append(pieces, text)
			continue
		}
		pieces = slices.AppendSeq(pieces, strings.SplitSeq(text, delimiter))
	}
	return pieces
}
