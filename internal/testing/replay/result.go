package replay

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// A Result is what the process that has run a seed tells the one that started it.
type Result struct {
	// Hash is the same for two runs only if their histories are.
	Hash string
	// Failure is empty if every check has passed.
	Failure string
	Counts  map[string]int
}

const resultMark = "result: "

// Print writes r to standard output.
func (r Result) Print() error {
	text, err := json.Marshal(r)
	if err == nil {
		_, err = fmt.Printf("%s%s\n", resultMark, text)
	}
	return err
}

// ParseResult finds what Print has written in a process's output, and returns what came before it too.
func ParseResult(output string) (r Result, before string, err error) {
	before, text, found := strings.Cut(output, resultMark+"{")
	if !found {
		return r, before, errors.New("the run gave no result")
	}
	return r, before, json.NewDecoder(strings.NewReader("{" + text)).Decode(&r)
}
