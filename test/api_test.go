package test

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var recordAPI = flag.Bool("record-api", false, "add what is new to api.txt")

const module, apiFile = "github.com/picketdb/picket", "../api.txt"

// Each line of api.txt is something that a user's program or script may depend on.
func TestTheAPIOnlyGrows(t *testing.T) {
	current := append(goAPI(t), commandAPI(newCLI(t, ""))...)
	text, err := os.ReadFile(apiFile)
	require.NoError(t, err)
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	without := func(lines, others []string) []string {
		return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
	}
	require.Empty(t, without(recorded, current), "these are gone or changed, which breaks users")
	slices.Sort(current)
	if *recordAPI {
		require.NoError(t, os.WriteFile(apiFile, []byte(strings.Join(slices.Compact(current), "\n")+"\n"), 0o600))
	} else {
		require.Empty(t, without(current, recorded), "these are new: if they are to be kept for good, run this test with -record-api")
	}
}

func goAPI(t *testing.T) (lines []string) {
	list := exec.Command("go", "list", "-export", "-f", "{{if ne .Name `main`}}{{.ImportPath}} {{.Export}}{{end}}", "./...")
	list.Dir, list.Env = "..", append(os.Environ(), "CGO_ENABLED=0")
	out, err := list.Output()
	require.NoError(t, err)
	for line := range strings.Lines(string(out)) {
		path, compiled, _ := strings.Cut(strings.TrimSpace(line), " ")
		if strings.Contains(path, "/internal/") {
			continue
		}
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", func(string) (io.ReadCloser, error) { return os.Open(compiled) }).Import(path)
		require.NoError(t, err)
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				for _, feature := range features(object) {
					lines = append(lines, "picket"+strings.TrimPrefix(path, module)+" "+name+" "+feature)
				}
			}
		}
	}
	return lines
}

func typeText(t types.Type) string { return types.TypeString(t, (*types.Package).Name) }

// hidden matches a type that users cannot name.
var hidden = regexp.MustCompile(`node\.|\w\.[a-z]`)

func features(object types.Object) (lines []string) {
	if c, ok := object.(*types.Const); ok {
		return []string{fmt.Sprintf("const %s = %s", typeText(c.Type()), c.Val())}
	} else if _, ok := object.(*types.TypeName); !ok {
		return []string{typeText(object.Type())}
	}
	// An interface is one line, since a new method breaks those who implement it.
	switch underlying := object.Type().Underlying().(type) {
	case *types.Struct:
		lines = append(lines, fmt.Sprint("struct, comparable: ", types.Comparable(underlying)))
		for field := range underlying.Fields() {
			if field.Exported() {
				lines = append(lines, "."+field.Name()+" "+typeText(field.Type()))
			}
		}
	case *types.Signature:
		if lines = []string{typeText(underlying)}; hidden.MatchString(lines[0]) {
			lines[0] = "opaque"
		}
	default:
		lines = append(lines, typeText(underlying))
	}
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if method.Obj().Exported() {
			lines = append(lines, "."+method.Obj().Name()+" "+typeText(method.Type()))
		}
	}
	return lines
}

var (
	helpFlag     = regexp.MustCompile(`(?m)^  (?:-\w, |    )(--[\w-]+)`)
	helpCommands = regexp.MustCompile(`Available Commands:\n((?:  .*\n)+)`)
)

// commandAPI has a line for a command, and for each flag that is its own.
func commandAPI(c cli, command ...string) []string {
	help, name := c.run(append(command, "--help")...), strings.Join(append([]string{"$ picket"}, command...), " ")
	own, _, _ := strings.Cut(help, "Global Flags:")
	lines := []string{name}
	for _, match := range helpFlag.FindAllStringSubmatch(own, -1) {
		if match[1] != "--help" {
			lines = append(lines, name+" "+match[1])
		}
	}
	for _, match := range helpCommands.FindAllStringSubmatch(help, -1) {
		for line := range strings.Lines(match[1]) {
			if sub := strings.Fields(line)[0]; sub != "help" && sub != "completion" {
				lines = append(lines, commandAPI(c, append(slices.Clone(command), sub)...)...)
			}
		}
	}
	return lines
}
