package statuspage

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/picketdb/picket/internal/tools/script"
)

// A border of more than keyLength bytes keeps its head, and some bytes around each place where it parts from another.
const keyLength, headLength, beforeFork, afterFork = 40, 12, 4, 10

// A border is a key at which a cell starts or ends. The zero border is either end of the key space.
type border struct {
	Short, Whole string
}

// showBorders takes users' keys in order, and shortens them so that they still differ.
func showBorders(keys [][]byte) []border {
	shared := make([]int, len(keys)) // the length of the prefix that each has in common with the one before
	for i := 1; i < len(keys); i++ {
		shared[i] = commonPrefix(keys[i-1], keys[i])
	}
	borders := make([]border, len(keys))
	for i, key := range keys {
		short := key
		if len(key) > keyLength {
			short = shorten(key, forks(shared, i))
		}
		borders[i] = border{Short: quote(short), Whole: quote(key)}
	}
	return borders
}

func commonPrefix(a, b []byte) (length int) {
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}

// forks returns the places at which key i parts from any other. Two sorted
// keys have as much in common as the pair of neighbours between them that has least.
func forks(shared []int, i int) (places []int) {
	before := slices.Clone(shared[1 : i+1])
	slices.Reverse(before)
	for _, outwards := range [][]int{before, shared[i+1:]} {
		least := -1
		for _, length := range outwards {
			if least < 0 || length < least {
				least = length
				places = append(places, length)
			}
		}
	}
	return places
}

// shorten cuts only between characters.
func shorten(key []byte, forks []int) (short []byte) {
	for at, skipping := 0, false; at < len(key); {
		_, size := utf8.DecodeRune(key[at:])
		kept := at < headLength || slices.ContainsFunc(forks, func(fork int) bool { return at >= fork-beforeFork && at < fork+afterFork })
		switch {
		case kept:
			short = append(short, key[at:at+size]...)
		case !skipping:
			short = append(short, "…"...)
		}
		skipping = !kept
		at += size
	}
	return short
}

// quote also spells out what a browser would hide or obey, such as a space at the end, or a mark that reverses the text after it.
func quote(key []byte) string {
	text := string(key)
	if strings.TrimSpace(text) != text || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return script.Quote(key)
}
