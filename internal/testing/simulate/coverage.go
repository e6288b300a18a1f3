package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
)

const (
	internal = "github.com/picketdb/picket/internal/"
	// minCoverage is the percentage of the core's statements that the seeds must reach.
	minCoverage = 90
)

// core is folders under internal, each with the packages below it.
var core = []string{"cell", "replica", "storage/lease", "storage/wal", "coordinator", "host", "cluster"}

func coverFlag() string {
	var patterns []string
	for _, folder := range core {
		patterns = append(patterns, internal+folder+"/...")
	}
	return "-coverpkg=" + strings.Join(patterns, ",")
}

// A block is a line of a coverage profile, without its count.
type block struct {
	place      string
	statements int
}

// coverage has how many seeds have reached each block.
type coverage map[block]int

// add takes in a seed's profile, and removes the file.
func (c coverage) add(profile string) error {
	text, err := os.ReadFile(profile)
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if len(fields) != 3 { // the mode
			continue
		}
		statements, sizeErr := strconv.Atoi(fields[1])
		count, countErr := strconv.Atoi(fields[2])
		if err := errors.Join(sizeErr, countErr); err != nil {
			return fmt.Errorf("%s: %w", profile, err)
		}
		c[block{fields[0], statements}] += min(count, 1)
	}
	return os.Remove(profile)
}

// percent is of the statements whose file starts with a prefix.
func (c coverage) percent(prefix string) float64 {
	var reached, all int
	for b, seeds := range c {
		if strings.HasPrefix(b.place, prefix) {
			all += b.statements
			reached += min(seeds, 1) * b.statements
		}
	}
	return 100 * float64(reached) / float64(max(all, 1))
}

func (c coverage) judge() error {
	for _, folder := range core {
		fmt.Fprintf(os.Stderr, "%7.1f%% of %s\n", c.percent(internal+folder+"/"), folder)
	}
	total := c.percent(internal)
	fmt.Fprintf(os.Stderr, "%7.1f%% of the core's statements\n", total)
	if total < minCoverage {
		return fmt.Errorf("the seeds must reach %d%% of the core's statements: -coverprofile shows what they miss", minCoverage)
	}
	return nil
}

// save writes a profile whose counts are of seeds, unless the name is empty.
func (c coverage) save(name string) error {
	if name == "" {
		return nil
	}
	lines := []string{"mode: count\n"}
	for _, b := range slices.SortedFunc(maps.Keys(c), func(a, b block) int { return strings.Compare(a.place, b.place) }) {
		lines = append(lines, fmt.Sprintln(b.place, b.statements, c[b]))
	}
	return os.WriteFile(name, []byte(strings.Join(lines, "")), 0o600)
}
