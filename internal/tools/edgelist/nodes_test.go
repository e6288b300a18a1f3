package edgelist_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/cypher/value"
	"github.com/picketdb/picket/internal/tools/edgelist"
)

// readNodes returns the nodes as name:Label{properties}, with a bar between.
func readNodes(text string, options edgelist.Options) (string, error) {
	survey, err := edgelist.SurveyNodes(strings.NewReader(text), options)
	if err != nil {
		return "", err
	}
	var nodes []string
	for n, err := range survey.Nodes(strings.NewReader(text)) {
		if err != nil {
			return "", fmt.Errorf("after the survey: %w", err)
		}
		nodes = append(nodes, strings.Join(append([]string{n.Name}, n.Labels...), ":")+value.Format(n.Properties))
	}
	return strings.Join(nodes, "|"), nil
}

func TestNodesAreKnownByTheirHeader(t *testing.T) {
	for text, want := range map[string]string{
		"name,label,age / ann,B;A,31 / bob":                                      "ann:A:B{age: 31}|bob{}",
		"id,name,display_name / 7,Ann,x":                                         "7{display_name: 'x', display_name_: 'Ann', id: 7}",
		"p:ID(P),born:int,tags:string[],x:IGNORE,n,:LABEL / 1,1970,a;b,y,5,A;B":  "1:A:B{born: 1970, n: '5', p: '1', tags: ['a', 'b']}",
		`"p:ID{label:P, id-type:long}",name,at:date / 1,Ann,2020-01-02`:          "1:P{at: '2020-01-02', display_name: 'Ann', p: 1}",
		`~id,~label,age:Int(single),s:String[],ok:Bool / v1,p,29,a\;b;c,true`:    "v1:p{age: 29, ok: true, s: ['a;b', 'c']}",
		"```csv / age,label,name / 3,P,a / ```":                                  "a:P{age: 3}",
		"Id,Label,size / n1,Ann,1.5":                                             "n1{Id: 'n1', Label: 'Ann', size: 1.5}",
		"id,label / a,0 / b,1":                                                   "a{id: 'a', label: 0}|b{id: 'b', label: 1}",
		"_id,_labels,age / 0,:A:B,3":                                             "0:A:B{_id: 0, age: 3}",
		"name / Lee, Ann / Bob Ek":                                               "Lee, Ann{}|Bob Ek{}",
		"People by name / Saved;May / name;label;n / a;P;1 / name;label;n / b;P": "a:P{n: 1}|b:P{}",
	} {
		assert.Equal(t, edgelist.Nodes, edgelist.Recognize([]byte(lines(text)), edgelist.Options{}), text)
		got, err := readNodes(lines(text), edgelist.Options{})
		if assert.NoError(t, err, text) {
			assert.Equal(t, want, got, text)
		}
	}
}

func TestWhatReadsAsEdgesIsNotTakenForNodes(t *testing.T) {
	for text, want := range map[string]edgelist.Content{
		"name,label / ann,Person":                              edgelist.MaybeNodes,
		"id,manager,since / 2,1,2020":                          edgelist.MaybeNodes,
		"a,b / id,name":                                        edgelist.Edges,
		"id,label,source,target / 1,x,a,b":                     edgelist.Edges,
		"~id,~from,~to,~label / e,a,b,T":                       edgelist.Edges,
		"_id,_labels,_start,_end,_type / 0,:P,,, / ,,0,0,SELF": edgelist.Edges,
	} {
		assert.Equal(t, want, edgelist.Recognize([]byte(lines(text)), edgelist.Options{}), text)
	}
}

func TestNodesThatAreAnnounced(t *testing.T) {
	for _, c := range []struct {
		text    string
		options edgelist.Options
		want    string
	}{
		{"sku,price / a1,2", edgelist.Options{Labels: []string{"Item"}}, "a1:Item{price: 2, sku: 'a1'}"},
		{",name,label,n / 0,ann,P,1", edgelist.Options{}, "ann:P{n: 1}"},
		{"userId,name,teamId / 1,Ann,2", edgelist.Options{}, "1{display_name: 'Ann', teamId: 2, userId: 1}"},
		{"a,P,x,07", edgelist.Options{Columns: []string{":ID", ":LABEL", "-", "n:int"}}, "a:P{n: 7}"},
		{"id,name / 1,ann", edgelist.Options{Columns: []string{"id", "name:ID"}}, "ann{id: '1'}"},
		{"_id,_labels,n,_start,_end,_type,n / 0,:P,1,,,, / ,,,0,0,SELF,x", edgelist.Options{}, "0:P{_id: 0, n: 1}"},
	} {
		got, err := readNodes(lines(c.text), c.options)
		if assert.NoError(t, err, c.text) {
			assert.Equal(t, c.want, got, c.text)
		}
	}
}

func TestAColumnHasOneTypeAndNoCellIsDamaged(t *testing.T) {
	for column, want := range map[string]string{
		"v 1 -2":                         "-2",
		"v 1.5 2":                        "2.0",
		"v inf 2":                        "2.0",
		"v NA 2":                         "2",
		"v 1,500 2,5":                    "2.5",
		"v 1,500 2,250":                  "'2,250'",
		"v TRUE false":                   "false",
		"v 007 8":                        "'8'",
		"v +47 8":                        "'8'",
		"v 12E3 8":                       "'8'",
		"v true 1":                       "'1'",
		"v ZA NA":                        "'NA'",
		"v 99999999999999999999 8":       "'8'",
		"v 0.5 9007199254740993":         "'9007199254740993'",
		"v 0.12345678901234567890123 8":  "'8'",
		"homeZipCode 10001 90210":        "'90210'",
		"version 1.9 1.10":               "'1.10'",
		"v" + strings.Repeat(" 1", 5000): "1",

		"v" + strings.Repeat(" 1", 5000) + " x 1": "'1'",
	} {
		cells := strings.Fields(column)
		got, err := readNodes("name\t"+strings.Join(cells, "\nn\t"), edgelist.Options{})
		require.NoError(t, err)
		assert.Equal(t, "n{"+cells[0]+": "+want+"}", got[strings.LastIndex(got, "|")+1:], "%.40s", column)
	}
}

func TestALabelColumnWithNoTwoAlikeHasCaptions(t *testing.T) {
	text := lines("id,label / 0,a / 1,b / 2,c / 3,d / 4,e / 5,f / 6,g / 7,h / 8,i / 9,j")
	survey, err := edgelist.SurveyNodes(strings.NewReader(text), edgelist.Options{})
	require.NoError(t, err)
	require.Equal(t, "label:string", survey.Columns[1])
}

func TestABadTableOfNodesIsNamed(t *testing.T) {
	for text, why := range map[string]string{
		"id,name / 1,a / ,b":          `line 3: a node needs an id, and the column "id" is empty`,
		"id,name / 1,Lee, Ann":        "line 2: it has 3 columns",
		"id,n / 1,2 / Total,2":        "line 3: \"Total\" looks like the sum",
		"id,n / #N/A,2":               "line 2: the id \"#N/A\" stands for a missing value",
		"id,n / 1,caf\xe9":            "line 2: \"caf\\xe9\" is not UTF-8",
		":ID,n:int[] / a,1;x":         `line 2: in the column "n:int[]", "x" is not a whole number`,
		":ID,n:integer / a,1":         `line 1: the column "n:integer" has an unknown type`,
		"a:ID,b:ID / 1,2":             "line 1: several columns are marked as the id",
		"name,n,n / a,1,2":            `line 1: two columns are taken for "n"`,
		":START_ID,:END_ID / 1,2":     "line 1: its header is that of a file of edges",
		"ann,Person,31 / bob,Pet,two": "line 1: it looks like a node",
	} {
		_, err := readNodes(lines(text), edgelist.Options{})
		assert.ErrorContains(t, err, why, text)
	}
}

func FuzzAnyTableOfNodes(f *testing.F) {
	for _, text := range []string{",id,label\n0,c,1.5\n", "T\n:ID(a);n:int[]\na;1\n", "_id,_labels,_start\n,,1\n"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		edgelist.Recognize([]byte(text), edgelist.Options{})
		_, err := readNodes(text, edgelist.Options{})
		if err != nil {
			require.NotContains(t, err.Error(), "after the survey: ", "the survey finds every bad row")
		}
	})
}
