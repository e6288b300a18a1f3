package edgelist

import (
	"regexp"
	"slices"
	"strings"
)

// A heading is a way to name a role. Of the columns that could have a role, those with the earliest heading get it.
type heading struct {
	role string
	name *regexp.Regexp
}

var (
	// marked are the headings of Neo4j's importer, Neptune and APOC, as they are written. Beside them, "type" is a property.
	marked = []heading{
		{from, regexp.MustCompile(`(?i)^(.*:START_ID(\(.*\))?(\{.*\})?|~from|_start|_from)$`)},
		{to, regexp.MustCompile(`(?i)^(.*:END_ID(\(.*\))?(\{.*\})?|~to|_end|_to)$`)},
		{kind, regexp.MustCompile(`(?i)^(.*:TYPE|~label|_type)$`)},
	}
	// common are matched in lower case, with only letters and digits left.
	common = []heading{
		{from, regexp.MustCompile(`^((from|source|src|start|origin|subject)(node|vertex)?(id|name)?|(node|vertex|id)(1|a))$`)},
		{to, regexp.MustCompile(`^((to|target|dst|dest|destination|end|object)(node|vertex)?(id|name)?|(node|vertex|id)(2|b))$`)},
		{kind, regexp.MustCompile(`^((edge|rel|relation|relationship)?type|relation|relationship|predicate)$`)},
	}
	// pairs name the ends only together and in this order. Tail before head is not here: an arrow has its head at
	// its end, and a triple at its start.
	pairs = [][2]string{{"head", "tail"}, {"headid", "tailid"}, {"headentity", "tailentity"}}
	// verb names the type if it stands between the ends, as in KGTK's node1, label, node2. Between source and target it is a property.
	verb = regexp.MustCompile(`^(label|interaction|interactiontype|rel|relationid|edge|metaedge|verb)$`)

	// tripleStart is what triples call their first end.
	tripleStart = regexp.MustCompile(`^(node1|head(id|entity)?)$`)

	notHeading = regexp.MustCompile(`[^\pL\pN]`)
	// valueType is what Neo4j's importer and Neptune put after a property's name.
	valueType = regexp.MustCompile(`(?i):(string|char|bool|boolean|byte|short|int|long|float|double|point|duration|(local)?(date|time|datetime))` +
		`(\{.*\}|\((single|set)\))?(\[\])?$`)
	idSpace = regexp.MustCompile(`(?i):(?:START|END)_ID\((.*?)\)`)
)

func simplified(cell string) string { return notHeading.ReplaceAllString(strings.ToLower(cell), "") }

// namedRoles returns the role that each cell would have as a header, or nothing.
func namedRoles(cells []string) []string {
	roles, simple := make([]string, len(cells)), make([]string, len(cells))
	for i, cell := range cells {
		simple[i] = simplified(cell)
	}
	assignRoles(roles, marked, cells)
	assignRoles(roles, common, simple)
	for _, pair := range pairs {
		first, second := slices.Index(simple, pair[0]), slices.Index(simple, pair[1])
		if first >= 0 && first < second && !namesAnEnd(roles) {
			roles[first], roles[second] = from, to
		}
	}
	first, second := slices.Index(roles, from), slices.Index(roles, to)
	if first >= 0 && second == first+2 && !slices.Contains(roles, kind) && tripleStart.MatchString(simple[first]) && verb.MatchString(simple[first+1]) {
		roles[first+1] = kind
	}
	return roles
}

// assignRoles gives out the roles that no column has yet.
func assignRoles(roles []string, headings []heading, names []string) {
	for _, h := range headings {
		if slices.Contains(roles, h.role) {
			continue
		}
		for i, name := range names {
			if roles[i] == "" && h.name.MatchString(name) {
				roles[i] = h.role
			}
		}
	}
}

func namesAnEnd(roles []string) bool {
	return slices.Contains(roles, from) || slices.Contains(roles, to)
}

func namesBothEnds(roles []string) bool {
	return slices.Contains(roles, from) && slices.Contains(roles, to)
}
