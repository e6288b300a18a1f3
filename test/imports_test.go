package test

import (
	"os"
	"os/exec"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestImportsPointDown(t *testing.T) {
	const module = "github.com/picketdb/picket"
	page, err := os.ReadFile("../docs/development.md")
	require.NoError(t, err)
	_, table, _ := strings.Cut(string(page), "| Package | Job |")
	table, _, _ = strings.Cut(table, "\n\n")
	rank := map[string]int{}
	for _, column := range regexp.MustCompile(`(?m)^\|[^|]+`).FindAllString(table, -1) {
		for _, name := range regexp.MustCompile("([`*])([^`*]+)[`*]").FindAllStringSubmatch(column, -1) {
			rank[path.Join(module, map[string]string{"*": "internal"}[name[1]], name[2])] = len(rank)
		}
	}

	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	list.Dir = ".."
	out, err := list.Output()
	require.NoError(t, err)
	assert.Len(t, rank, strings.Count(string(out), "\n"), "the table has a name for each package")
	for line := range strings.Lines(string(out)) {
		names := strings.Fields(line)
		require.Contains(t, rank, names[0])
		for _, imported := range names[1:] {
			if strings.HasPrefix(imported, module) {
				assert.Greater(t, rank[imported], rank[names[0]], "%s imports %s", names[0], imported)
			}
		}
	}
}
