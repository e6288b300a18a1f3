package edgelist

import (
	"errors"
	"regexp"
	"strings"
)

// An otherFormat would be misread as an edge list, or refused for the wrong reason. It is known by its start.
type otherFormat struct {
	start *regexp.Regexp
	why   string
	// guess is set if an edge list could start so too. Whoever names the columns says that it is one.
	guess bool
}

const convert = ": write its edges as a list, with one to a row"

var otherFormats = []otherFormat{
	{regexp.MustCompile(`\A%+MatrixMarket`), "it is a Matrix Market file: remove its comments and its line of sizes", false},
	{regexp.MustCompile(`\A\x1f.\x08`), "it is compressed: unpack it first", false},
	{regexp.MustCompile(`\APK\x03\x04`), "it is compressed, or a workbook: unpack it, or save its sheet as CSV", false},
	{regexp.MustCompile(`\A\s*<(\?xml|graphml|gexf)\b`), "it is XML, such as GraphML or GEXF" + convert, false},
	{regexp.MustCompile(`\A\s*(\{\s*"|\[\s*(\{|\[\s*("|\d+\s*,)))`), "it is JSON" + convert, true},
	{regexp.MustCompile(`\A(\s*(Creator|Version|#).*\n)*\s*graph\s*\[\s`), "it is GML" + convert, true},
	{regexp.MustCompile(`\A(\s*(/[*/]|#).*\n)*\s*(strict\s+)?(di)?graph\b[^\n,;]*\s*\{[^}]`), "it is Graphviz's DOT" + convert, true},
	{regexp.MustCompile(`(?i)\A(%.*\n|\*network.*\n)*\*vertices\s`), "it is a Pajek file" + convert, true},
	{regexp.MustCompile(`\A(nodedef>|LEDA\.GRAPH)`), "it is a GDF or LEDA file" + convert, true},
	{regexp.MustCompile(`\A(c( .*)?\n)*p (edge|col|sp|max|min) \d+ \d+`), "it is a DIMACS file" + convert, true},
	{regexp.MustCompile(`\A#.*\n# GMT .*\n#`), "it is an adjacency list from networkx: write it with write_edgelist", true},
	{regexp.MustCompile(`\A(# \S+\n(\pL\S* -?\d+\.\d+\n)+){2}`), "it looks like an LGL file, where a line with # names a vertex" + convert + ", or if those lines are comments, give --columns", true},
	{regexp.MustCompile(`\A(\s*#.*\n)*\s*(@prefix |@base |PREFIX |(<\S+>|_:\S+)[ \t]+<\S+>[ \t].*\.[ \t]*(\n|\z))`),
		"it is RDF: write it as CSV with the header subject,predicate,object", true},
}

func checkFormat(lines []string, options Options) error {
	start := strings.Join(lines, "\n") + "\n"
	for _, format := range otherFormats {
		if format.start.MatchString(start) && (!format.guess || options.Columns == nil) {
			return errors.New(format.why)
		}
	}
	return nil
}
