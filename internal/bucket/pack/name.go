package pack

import (
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
)

// Only an object whose name is a number of twelve digits can be packed. The first nine
// digits name its pack, and the last three are its place there.
const (
	// Suffix ends the name of a pack.
	Suffix = ".pack"

	numberDigits = 12
	placeDigits  = 3
	// The numbers below firstPacked are always files, so a short log needs no pack.
	firstPacked = 32
)

var namePattern = regexp.MustCompile(`^\d{9}\` + Suffix + `$`)

// Of returns the pack that may hold key, and the key's place there. It returns false for a key that is never packed.
func Of(key string) (name string, place int, ok bool) {
	base := path.Base(key)
	number, err := strconv.ParseUint(base, 10, 64)
	if len(base) != numberDigits || err != nil || number < firstPacked {
		return "", 0, false
	}
	return Before(key) + Suffix, int(number % Places), true
}

// Key is the reverse of Of.
func Key(name string, place int) string {
	return fmt.Sprintf("%s%03d", strings.TrimSuffix(name, Suffix), place)
}

// Is reports whether a file or a listed key is a pack. The directory driver lists the objects
// in a pack instead, so only a bucket to which a directory's files have been uploaded lists one.
func Is(name string) bool { return namePattern.MatchString(path.Base(name)) }

// Before returns a key to list after, so as to see both a numbered key and the pack that may hold it.
func Before(key string) string { return key[:len(key)-placeDigits] }
