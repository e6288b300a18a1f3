package edgelist

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	// nameKey is the property by which edges find a node.
	nameKey = "name"
	// displacedNameKey keeps a file's own names, if its ids are in another column.
	displacedNameKey = "display_name"
)

var (
	// The options that Neo4j's importer takes after :ID, as in {label: Person, id-type: long}.
	labelOption  = regexp.MustCompile(`(?i)\blabel\s*:\s*['"]?([^,}'"]*[^,}'" ])`)
	idTypeOption = regexp.MustCompile(`(?i)\bid-type\s*:\s*['"]?(\w+)`)
)

// A nodeColumn has labels, or a property, or is left out. That of the ids may have a property too.
type nodeColumn struct {
	heading string
	labels  bool
	// key is the property's, or empty.
	key string
	// declared is its type, if the file says it.
	declared *cellType
}

// A nodeLayout says how rows become nodes.
type nodeLayout struct {
	columns []nodeColumn
	// id is the column whose cells are the nodes' names.
	id int
	// space is Neo4j's name for the set of nodes within which the ids differ, or empty.
	space  string
	labels []string
	// hasEdgeRows is set for APOC's file, where a row with no id is a relationship.
	hasEdgeRows bool
	notes       []string
}

// newNodeLayout is given the first rows below the header.
func newNodeLayout(header []string, body []row) (*nodeLayout, error) {
	l := &nodeLayout{}
	width := len(header)
	if start := slices.Index(header, "_start"); start > 0 && slices.Contains(header[:start], "_labels") {
		l.hasEdgeRows, width = true, start
	}
	own := header[:width]
	if slices.ContainsFunc(own, marked[0].name.MatchString) {
		return nil, errors.New("its header is that of a file of edges: import it without --nodes and --label")
	}
	l.id = findID(own)
	isMarked := l.id >= 0 && markedID.MatchString(own[l.id])
	l.columns = make([]nodeColumn, len(header))
	for i, heading := range own {
		c, err := newNodeColumn(heading, i, cellsAt(body, i), isMarked)
		if err != nil {
			return nil, err
		}
		l.columns[i] = c
	}
	if l.id < 0 {
		l.id = slices.IndexFunc(l.columns, func(c nodeColumn) bool { return c.key != "" })
	}
	if l.id < 0 {
		return nil, errors.New("no column has the nodes' ids: call one id or name, in the header or with --columns")
	}
	if isMarked {
		err := l.readMarkedID(own)
		if err != nil {
			return nil, err
		}
	}
	l.findPlainLabels(own, isMarked)
	l.displaceName()
	return l, l.checkKeys()
}

// newNodeColumn is given the first cells of column i. In a marked file, a column with no type is text, as those tools have it.
func newNodeColumn(heading string, i int, cells []string, isMarked bool) (nodeColumn, error) {
	c := nodeColumn{heading: heading}
	typed := valueType.FindStringSubmatch(heading)
	switch {
	case heading == ignored, i == 0 && isIndex(heading, cells), heading == "" && len(cells) == 0, strings.HasSuffix(strings.ToUpper(heading), ":IGNORE"):
	case markedLabel.MatchString(heading):
		c.labels = true
	case markedID.MatchString(heading):
	case typed != nil:
		c.key, c.declared = cmp.Or(untyped(heading), fmt.Sprint("column", i+1)), declaredType(typed[1], strings.HasSuffix(heading, "[]"))
	case isMarked && strings.Contains(heading, ":"):
		return c, fmt.Errorf("the column %.40q has an unknown type: want string, int, float or boolean, with [] after it for a list", heading)
	case isMarked:
		c.key, c.declared = heading, &cellType{kind: textCell}
	default:
		c.key = cmp.Or(heading, fmt.Sprint("column", i+1))
	}
	return c, nil
}

// readMarkedID reads a heading such as personId:ID(Person){id-type: long}.
func (l *nodeLayout) readMarkedID(header []string) error {
	if slices.ContainsFunc(header[l.id+1:], markedID.MatchString) {
		return errors.New("several columns are marked as the id, and a node has one name: join them in one column")
	}
	parts := markedID.FindStringSubmatch(header[l.id])
	c := &l.columns[l.id]
	c.key, c.declared, l.space = parts[1], &cellType{kind: textCell}, parts[2]
	if option := labelOption.FindStringSubmatch(parts[3]); option != nil {
		l.labels = append(l.labels, option[1])
	}
	if option := idTypeOption.FindStringSubmatch(parts[3]); option != nil {
		c.declared = declaredType(option[1], false)
	}
	return nil
}

// findPlainLabels takes a column that is just called label for the labels, unless the file has another way to give them.
func (l *nodeLayout) findPlainLabels(header []string, isMarked bool) {
	i := slices.IndexFunc(header, plainLabel.MatchString)
	if i < 0 || i == l.id || isMarked || slices.ContainsFunc(header, markedLabel.MatchString) {
		return
	}
	if header[l.id] == "Id" && header[i] == "Label" || slices.Contains(header, "timeset") {
		l.keepAsCaptions(i, "in Gephi's table it is a caption")
		return
	}
	l.columns[i].labels, l.columns[i].key = true, ""
}

// keepAsCaptions makes a property of a column that is called label.
func (l *nodeLayout) keepAsCaptions(i int, why string) {
	c := &l.columns[i]
	c.labels, c.key = false, c.heading
	l.notes = append(l.notes, fmt.Sprintf("the column %q is a property, since %s; to make labels of it, call it :LABEL", c.heading, why))
}

// displaceName leaves the property name to the ids.
func (l *nodeLayout) displaceName() {
	if l.columns[l.id].key == nameKey {
		l.columns[l.id].key = ""
	}
	i := l.columnOf(nameKey)
	if i < 0 || l.columns[i].heading == l.columns[l.id].heading {
		return
	}
	key := displacedNameKey
	for l.columnOf(key) >= 0 {
		key += "_"
	}
	l.columns[i].key = key
	l.notes = append(l.notes, fmt.Sprintf("edges find a node by its name, so name has the column %.40q, and the file's own name is kept as %s",
		l.columns[l.id].heading, key))
}

func (l *nodeLayout) columnOf(key string) int {
	return slices.IndexFunc(l.columns, func(c nodeColumn) bool { return c.key == key })
}

func (l *nodeLayout) checkKeys() error {
	seen := map[string]bool{nameKey: true}
	for _, c := range l.columns {
		if c.key != "" && seen[c.key] {
			return fmt.Errorf("two columns are taken for %.40q: rename one, in the header or with --columns", c.key)
		}
		seen[c.key] = true
	}
	return nil
}
