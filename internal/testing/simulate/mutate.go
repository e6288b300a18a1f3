package main

import (
	"fmt"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"

	"github.com/picketdb/picket/internal/testing/replay"
)

// A mutant replaces a rule, which stands once in a file, with code that breaks it while the mutant is on.
// So all mutants go into one binary, and an environment variable says which is on.
type mutant struct {
	name             string
	file, rule, with string
	imports          []string
	// test, if there is one, stages what goes wrong. It is a package's path and a name, with a dot between.
	test string
}

// environment turns the mutant on.
func (m mutant) environment() []string { return []string{"PICKET_MUTANT=" + m.name} }

const switchesFile = `package %s

import "os"

func either[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}
`

// mutate adds every mutant to an overlay of the module in root.
func mutate(overlay replay.Overlay, root string) error {
	for i, m := range mutants {
		path := filepath.Join(root, m.file)
		clause, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.PackageClauseOnly)
		if err != nil {
			return fmt.Errorf("mutant %q: %w", m.name, err)
		}
		variable := fmt.Sprint("mutant", i)
		edits := []replay.Edit{{File: m.file, Old: m.rule, New: strings.ReplaceAll(m.with, "broken", variable)}}
		for _, imported := range m.imports {
			edits = append(edits, replay.Edit{File: m.file, Old: "import (", New: fmt.Sprintf("import (%q;", imported)})
		}
		for _, edit := range edits {
			if err := overlay.Apply(root, edit); err != nil {
				return fmt.Errorf("mutant %q: %w", m.name, err)
			}
		}
		switches := filepath.Join(filepath.Dir(path), "mutants.go")
		if overlay[switches] == "" {
			overlay[switches] = fmt.Sprintf(switchesFile, clause.Name)
		}
		overlay[switches] += fmt.Sprintf("\nvar %s = os.Getenv(\"PICKET_MUTANT\") == %q\n", variable, m.name)
	}
	return nil
}
