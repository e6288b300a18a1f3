package edgelist

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// sampleRows is how many are looked at before the first is returned.
const sampleRows = 100

var number = regexp.MustCompile(`^[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?$`)

type row struct {
	line  int
	cells []string
}

// tidy drops the spaces around cells, and the empty cells at the end.
func tidy(cells []string) []string {
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// cellsAt leaves out those of the column that are empty.
func cellsAt(rows []row, i int) (cells []string) {
	for _, r := range rows {
		if i < len(r.cells) && r.cells[i] != "" {
			cells = append(cells, r.cells[i])
		}
	}
	return cells
}

func filledCells(r row) []string {
	return slices.DeleteFunc(slices.Clone(r.cells), func(cell string) bool { return cell == "" })
}

func without(rows []row, cells []string) []row {
	return slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return slices.Equal(r.cells, cells) })
}

func recurs(cell string, rows []row) bool {
	return cell != "" && slices.ContainsFunc(rows, func(r row) bool { return slices.Contains(r.cells, cell) })
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(cell string) bool { return slices.Contains(b, cell) })
}

func distinct(cells []string) int { return len(slices.Compact(slices.Sorted(slices.Values(cells)))) }

func hasNumber(cells []string) bool { return slices.ContainsFunc(cells, number.MatchString) }

func allNumbers(cells []string) bool {
	return len(cells) > 0 && !slices.ContainsFunc(cells, func(cell string) bool { return !number.MatchString(cell) })
}

// counts reports whether cells go up by one from 0 or 1, as the numbers of rows or columns do.
func counts(cells []string) bool {
	first := 0
	if len(cells) > 0 && cells[0] == "1" {
		first = 1
	}
	for i, cell := range cells {
		if cell != strconv.Itoa(first+i) {
			return false
		}
	}
	return len(cells) > 0
}
