package store

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/tuple"
)

// An Index is on one property of the nodes with one label. With Unique set, it is a constraint.
type Index struct {
	// Number is in its keys. No other index of the graph ever has it.
	Number   int    `json:"number"`
	Name     string `json:"name"`
	Label    string `json:"label"`
	Property string `json:"property"`
	Unique   bool   `json:"unique,omitempty"`
	State    State  `json:"state"`
}

// A State is how far an index has come.
type State string

// The states, in order.
const (
	// Populating is kept up by writers, but may lack nodes that none has changed.
	Populating State = "POPULATING"
	Online     State = "ONLINE"
	// Dropping is gone for all but Advance, which deletes its keys.
	Dropping State = "DROPPING"
)

type schema struct {
	LastNumber int     `json:"last_number"`
	Indexes    []Index `json:"indexes"`
	// Linked is set before any link lies behind an edge. Until then, to delete an edge needs no look behind it.
	Linked bool `json:"linked,omitempty"`
}

// maxIndexes bounds what each statement reads of the schema.
const maxIndexes = 1000

// Indexes returns those in every state. The caller must not change them.
func (g *Graph) Indexes() ([]Index, error) {
	if g.schema != nil {
		return g.schema.Indexes, nil
	}
	contents, err := g.keys.get(g.layout.schemaKey())
	if err != nil {
		return nil, err
	}
	var stored schema
	if contents[0] != nil {
		if err := json.Unmarshal(contents[0], &stored); err != nil {
			return nil, fmt.Errorf("the value of %.80q is not a graph's schema: %w", g.layout.schemaKey(), err)
		}
	}
	g.schema = &stored
	return stored.Indexes, nil
}

// findIndex returns nil if there is none.
func (g *Graph) findIndex(matches func(Index) bool) (*Index, error) {
	indexes, err := g.Indexes()
	if i := slices.IndexFunc(indexes, matches); i >= 0 {
		return &indexes[i], nil
	}
	return nil, err
}

func (g *Graph) writeSchema() error {
	content, err := json.Marshal(g.schema)
	g.keys.put(g.layout.schemaKey(), content)
	return err
}

func (g *Graph) isLinked() (bool, error) {
	_, err := g.Indexes()
	return err == nil && g.schema.Linked, err
}

func (g *Graph) noteLinked() error {
	if linked, err := g.isLinked(); linked || err != nil {
		return err
	}
	g.schema.Linked = true
	return g.writeSchema()
}

// Kind is "index" or "constraint".
func (x Index) Kind() string {
	if x.Unique {
		return "constraint"
	}
	return "index"
}

// serves reports whether x does all that another would.
func (x Index) serves(other Index) bool {
	return x.Label == other.Label && x.Property == other.Property && (x.Unique || !other.Unique)
}

// Declare adds an index that is Populating, and returns it. With lenient set, it returns one that is in the way
// instead. So it does with the same index, if an earlier attempt has left that unfinished.
func (g *Graph) Declare(wanted Index, lenient bool) (Index, error) {
	named := wanted.Name != ""
	if !named {
		sum := sha256.Sum256(tuple.Pack(tuple.Asc(wanted.Label), tuple.Asc(wanted.Property)))
		wanted.Name = fmt.Sprintf("%s_%x", wanted.Kind(), sum[:4])
	}
	old, err := g.findIndex(func(x Index) bool { return x.State != Dropping && (x.Name == wanted.Name || x.serves(wanted)) })
	switch {
	case err != nil:
		return Index{}, err
	case old != nil && (lenient || old.State == Populating && old.Name == wanted.Name && old.serves(wanted)):
		return *old, nil
	case old != nil:
		return Index{}, fault.New(fault.SchemaExists, "", "the %s %s on :%s(%s) already exists: add IF NOT EXISTS, or drop it first", old.Kind(), old.Name, old.Label, old.Property)
	case len(g.schema.Indexes) >= maxIndexes:
		return Index{}, fault.New(fault.TooLarge, "", "a graph has at most %d indexes and constraints", maxIndexes)
	}
	g.schema.LastNumber++
	wanted.Number, wanted.State = g.schema.LastNumber, Populating
	g.schema.Indexes = append(g.schema.Indexes, wanted)
	if wanted.Unique {
		g.Changes.ConstraintsAdded++
	} else {
		g.Changes.IndexesAdded++
	}
	return wanted, g.writeSchema()
}

// Drop makes the index or constraint of a name Dropping. With lenient set, it is no error if there is none.
func (g *Graph) Drop(unwanted Index, lenient bool) error {
	old, err := g.findIndex(func(x Index) bool { return x.State != Dropping && x.Name == unwanted.Name })
	switch {
	case err != nil || old == nil && lenient:
		return err
	case old == nil:
		return fault.New(fault.SchemaMissing, "", "there is no %s named %s", unwanted.Kind(), unwanted.Name)
	case old.Unique != unwanted.Unique:
		return fault.New(fault.SchemaMissing, "", "there is no %s named %s: drop it with DROP %s", unwanted.Kind(), old.Name, strings.ToUpper(old.Kind()))
	case old.Unique:
		g.Changes.ConstraintsRemoved++
	default:
		g.Changes.IndexesRemoved++
	}
	return g.Abandon(old.Number)
}

// Abandon makes an index Dropping, if it is still there.
func (g *Graph) Abandon(number int) error {
	index, err := g.findIndex(func(x Index) bool { return x.Number == number })
	if index == nil {
		return err
	}
	index.State = Dropping
	return g.writeSchema()
}

// Progress is how far Advance has come with one index. It starts with only the Number.
type Progress struct {
	Number int
	// State is Online at the end of a build, and Dropping if the index is being dropped or gone.
	State State
	Done  bool
	// next is the key to go on from.
	next string
}

// The steps are small enough to commit beside busy writers.
const nodesInAStep, keysInAStep = 1000, 4096

// Advance does the next part of populating an index, or of deleting its keys. Each part may be in a transaction of
// its own, and any number of processes may be at it together.
//
// No node is missed. One that keeps its place and label is found by the label's scan, and a writer that changes
// either has read the declaration, and puts the node into the index itself.
func (g *Graph) Advance(p Progress) (Progress, error) {
	index, err := g.findIndex(func(x Index) bool { return x.Number == p.Number })
	if index == nil {
		return Progress{Number: p.Number, State: Dropping, Done: true}, err
	}
	if p.State != index.State {
		p.State, p.next = index.State, ""
	}
	switch index.State {
	case Populating:
		p.next, err = g.populate(index, p.next)
	case Dropping:
		p.next, err = g.empty(*index, p.next)
	default:
		p.Done = true
		return p, nil
	}
	if err != nil || p.next != "" {
		return p, err
	}
	if index.State == Populating {
		index.State, p.State = Online, Online
	} else {
		g.schema.Indexes = slices.DeleteFunc(g.schema.Indexes, func(x Index) bool { return x.Number == p.Number })
	}
	p.Done = true
	return p, g.writeSchema()
}

// take returns up to limit keys that have a prefix, from a key on, and where to go on, or "" at the end.
func (g *Graph) take(prefix, from string, limit int) (taken []string, next string, _ error) {
	cursors, err := g.keys.open(limit, span{max(prefix, from), prefixSpan(prefix).end})
	if err != nil {
		return nil, "", err
	}
	for len(taken) < limit {
		e, err := cursors[0].next()
		if err != nil || e.key == "" {
			return taken, "", err
		}
		taken = append(taken, e.key)
	}
	return taken, after(taken[limit-1]), g.budget.Step()
}

func (g *Graph) populate(index *Index, from string) (next string, _ error) {
	places, next, err := g.take(g.layout.labelPrefix(index.Label), from, nodesInAStep)
	if err != nil {
		return "", err
	}
	for i, key := range places {
		places[i] = placeAtEnd(key)
	}
	nodes, err := g.load(places)
	if err != nil {
		return "", err
	}
	for _, n := range nodes {
		if p, ok := g.layout.indexPointer(index, n); ok {
			g.putPointer(p, n)
		}
	}
	err = g.checkClaims()
	if broken, ok := errors.AsType[*fault.Error](err); ok && broken.Class == fault.NotUnique {
		return "", fault.New(fault.ConstraintFailed, "", "the constraint cannot be made, since the graph has duplicates: %s", broken.Message)
	}
	return next, cmp.Or(err, g.keys.checkSize())
}

func (g *Graph) empty(index Index, from string) (next string, _ error) {
	taken, next, err := g.take(g.layout.indexPrefix(index), from, keysInAStep)
	for _, key := range taken {
		g.keys.delete(key)
	}
	return next, cmp.Or(err, g.keys.checkSize())
}
