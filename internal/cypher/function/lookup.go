package function

import (
	"slices"
	"strings"

	"github.com/picketdb/picket/internal/cypher/fault"
)

var byName = indexByName(slices.Concat(
	graphFunctions, listFunctions, scalarFunctions, conversions, stringFunctions, mathFunctions, aggregates,
))

func indexByName(functions []*Function) map[string]*Function {
	index := make(map[string]*Function, len(functions))
	for _, f := range functions {
		index[strings.ToLower(f.Name)] = f
	}
	return index
}

// Lookup finds a function by its name in lower case. Every caller gets the same Function, so none may change it.
func Lookup(name string) (*Function, error) {
	if f, found := byName[name]; found {
		return f, nil
	}
	if family := unsupportedFamily(name); family != "" {
		return nil, fault.New(fault.Unsupported, "", "%s are not supported, and %q is one", family, name)
	}
	if near := nearestName(name); near != "" {
		return nil, fault.New(fault.Syntax, "UnknownFunction", "there is no function %q: did you mean %s()?", name, near)
	}
	return nil, fault.New(fault.Syntax, "UnknownFunction", "there is no function %q", name)
}

// Names returns the Name of every function, sorted.
func Names() []string {
	names := make([]string, 0, len(byName))
	for _, f := range byName {
		names = append(names, f.Name)
	}
	slices.Sort(names)
	return names
}

func unsupportedFamily(name string) string {
	namespace, _, qualified := strings.Cut(name, ".")
	switch namespace {
	case "date", "time", "localtime", "datetime", "localdatetime", "duration":
		return "temporal functions"
	case "point", "distance", "spatial":
		return "spatial functions"
	case "apoc", "gds", "db":
		if qualified {
			return "the functions of " + namespace + ".*"
		}
	}
	return ""
}

// nearestName returns the name of a function that is a slip or two of the keyboard away, or nothing.
func nearestName(name string) string {
	nearest, least := "", min(len(name)/3, 2)+1
	for _, candidate := range Names() {
		// The lengths alone rule out most names, and spare a very long one the comparison.
		if len(name)-len(candidate) >= least {
			continue
		}
		distance := editDistance(name, strings.ToLower(candidate))
		if distance < least {
			nearest, least = candidate, distance
		}
	}
	return nearest
}

// editDistance is the fewest bytes to insert, delete or replace in a to make b.
func editDistance(a, b string) int {
	previous, current := make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range previous {
		previous[j] = j
	}
	for i := range len(a) {
		current[0] = i + 1
		for j := range len(b) {
			replaced := previous[j]
			if a[i] != b[j] {
				replaced++
			}
			current[j+1] = min(replaced, previous[j+1]+1, current[j]+1)
		}
		previous, current = current, previous
	}
	return previous[len(b)]
}
