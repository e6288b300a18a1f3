package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	gherkin "github.com/cucumber/gherkin/go/v42"
	messages "github.com/cucumber/messages/go/v34"
)

// A scenario is one of a feature file, or one row of an outline's examples.
type scenario struct {
	// title is FILE:LINE: NAME. In an outline, the line is the row's.
	title string
	// folder holds its file.
	folder string
	steps  []step
}

// A step is a line such as "executing query:", without its keyword, and with the text or the table below it.
type step struct {
	line  string
	text  string
	table [][]string
}

// query returns the statement that the scenario is about.
func (s scenario) query() string {
	for _, st := range s.steps {
		if st.line == executingQuery {
			return st.text
		}
	}
	return "none"
}

// loadScenarios reads every feature file under a folder.
func loadScenarios(folder string) ([]scenario, error) {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return nil, err
	}
	var scenarios []scenario
	err = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || path.Ext(name) != ".feature" {
			return err
		}
		found, err := loadFeature(filepath.Join(folder, name), name)
		scenarios = append(scenarios, found...)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read the scenarios under %s: %w", folder, err)
	}
	return scenarios, nil
}

func loadFeature(file, name string) ([]scenario, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	newID := (&messages.Incrementing{}).NewId
	document, err := gherkin.ParseGherkinDocument(bytes.NewReader(content), newID)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var scenarios []scenario
	for _, pickle := range gherkin.Pickles(*document, name, newID) {
		sc := scenario{title: fmt.Sprintf("%s:%d: %s", name, pickle.Location.Line, pickle.Name), folder: filepath.Dir(file)}
		for _, s := range pickle.Steps {
			sc.steps = append(sc.steps, newStep(s))
		}
		scenarios = append(scenarios, sc)
	}
	return scenarios, nil
}

func newStep(from *messages.PickleStep) step {
	s := step{line: from.Text}
	if from.Argument == nil {
		return s
	}
	if from.Argument.DocString != nil {
		s.text = from.Argument.DocString.Content
	}
	if from.Argument.DataTable != nil {
		for _, row := range from.Argument.DataTable.Rows {
			var cells []string
			for _, cell := range row.Cells {
				cells = append(cells, cell.Value)
			}
			s.table = append(s.table, cells)
		}
	}
	return s
}
