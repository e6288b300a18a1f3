package edgelist_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/tools/edgelist"
)

// read returns the edges as from>to:type{properties}, with a bar between.
func read(text string, options edgelist.Options) (string, error) {
	r, err := edgelist.NewReader(strings.NewReader(text), options)
	if err != nil {
		return "", err
	}
	var edges []string
	for {
		e, _, err := r.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(edges, "|"), nil
		} else if err != nil {
			return "", err
		}
		edge := strings.TrimSuffix(e.From+">"+e.To+":"+e.Type, ":")
		if e.Properties != nil {
			edge += fmt.Sprint(e.Properties)[len("map"):]
		}
		edges = append(edges, edge)
	}
}

func TestListsAsPeopleHaveThem(t *testing.T) {
	for text, want := range map[string]string{
		"":                                 "",
		"# only, a comment\n":              "",
		"source,target\n":                  "",
		"a,b\nb,c":                         "a>b|b>c",
		"a;b\r\n\r\nb;c\r\n;\r\n":          "a>b|b>c",
		"a, b\n b ,\"c\",\n":               "a>b|b>c",
		"  a   b \n  # x, y\nb c # z, w\n": "a>b|b>c",
		"# Nodes: 3, Edges: 2\n# FromNodeId\tToNodeId\n0\t1\n1\t2\n": "0>1|1>2",
		"New York\tSão Paulo, SP\n東京\tx; y\n":                        "New York>São Paulo, SP|東京>x; y",
		"New York,Oslo\nOslo,San José\n":                             "New York>Oslo|Oslo>San José",
		"\"a, \"\"b\"\"\" \"two\nlines\"\n\"#c\" C#\n":               "a, \"b\">two\nlines|#c>C#",
		"a b 0.5\nb c 1e3\n":                                         "a>b[weight:0.5]|b>c[weight:1e3]",
		"a;b;0,5\nb;c;1\n":                                           "a>b[weight:0,5]|b>c[weight:1]",
		"a,b,likes\nb,c,\n":                                          "a>b:likes|b>c",
		"Target,Since,Source,Type\nb,2020,a,knows\nc,,b,\n":          "a>b:knows[Since:2020]|b>c",
		":START_ID,:END_ID,:TYPE\n1,2,T\n":                           "1>2:T",
		"% sym\n% 2 3\n1 2\n":                                        "1>2",
		"\"# of items\",c\n\"x\n# y\",z\n":                           "# of items>c|x\n# y>z",
		"subject|predicate|object\nNew York|in|US\n":                 "New York>US:in",
		"start,a\na,start\n":                                         "start>a|a>start",
	} {
		got, err := read(text, edgelist.Options{})
		require.NoError(t, err, "%q", text)
		require.Equal(t, want, got, "%q", text)
	}
}

func TestWhatIsAmbiguousSaysWhyAndAnOptionSettlesIt(t *testing.T) {
	for _, c := range []struct {
		text, why string
		options   edgelist.Options
		want      string
	}{
		{"a,b;c\nd,e;f\n", "both commas and semicolons", edgelist.Options{Delimiter: "semicolon"}, "a,b>c|d,e>f"},
		{"a b\nc,d e\nf g\n", "some rows have a comma", edgelist.Options{Delimiter: "space"}, "a>b|c,d>e|f>g"},
		{"follower,followed\n1,2\n", `"follower" above a column of numbers`, edgelist.Options{Header: new(true), Type: "t"}, "1>2:t"},
		{"source,sink\na,b\n", `it has "source"`, edgelist.Options{Header: new(false)}, "source>sink|a>b"},
		{"a b 1 2\n", "4 columns and no header", edgelist.Options{Columns: []string{"to", "from", "-", "p"}}, "b>a[p:2]"},
		{"a,b,1\nb,c,x\n", "both numbers and words", edgelist.Options{Columns: []string{"from", "to", "type"}}, "a>b:1|b>c:x"},
		{"a is b\nb is c\nc is d\nd is e\n", "either may be the type", edgelist.Options{Columns: []string{"from", "type", "to"}}, "a>b:is|b>c:is|c>d:is|d>e:is"},
		{"from,to,src\na,b,c\n", `two columns are taken for "from"`, edgelist.Options{Columns: []string{"from", "to", "src"}}, "a>b[src:c]"},
	} {
		_, err := read(c.text, edgelist.Options{})
		require.ErrorContains(t, err, c.why, "%q", c.text)
		got, err := read(c.text, c.options)
		require.NoError(t, err, "%q", c.text)
		require.Equal(t, c.want, got)
	}
}

func TestABadRowIsNamed(t *testing.T) {
	for text, why := range map[string]string{
		"a b\nNew York Oslo\n":                     "line 2: it has 3 columns",
		"a,b\n\nc,\n":                              "line 3: an edge needs two vertices",
		"a,b\n\"c,d\ne,f\n":                        "line 2: extraneous or missing \"",
		"a,b\ncaf\xe9,b\n":                         "line 2: \"caf\\xe9\" is not UTF-8",
		"%%MatrixMarket matrix\n2 2 1\n1 2 5\n":    "Matrix Market",
		"\x1f\x8b\x08\x00":                         "compressed",
		"from,to\na,b\n\ufefffrom,to\n":            "line 3: it starts with a byte order mark",
		"a\nb\n":                                   `line 1: "a" is not an edge`,
		"a,b\n\"" + strings.Repeat("c,d\n", 1<<19): "longer than the limit of 1 MiB",
	} {
		_, err := read(text, edgelist.Options{})
		require.ErrorContains(t, err, why, "%.40q", text)
	}
}
