package edgelist_test

import (
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/tools/edgelist"
)

func TestWhatToolsWriteIsReadWithNoOptions(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"neo4j-admin":        {":START_ID(Person),role,:END_ID(Movie),:TYPE\nann,Lead,m1,ACTED_IN\n", "ann>m1:ACTED_IN[role:Lead]"},
		"neo4j-admin, typed": {"p:START_ID,since:int,x:IGNORE,type,m:END_ID,:TYPE\n1,2020,y,z,2,T\n", "1>2:T[since:2020 type:z]"},
		"APOC":               {`"_id","_labels","name","_start","_end","_type","name"` + "\n" + `"0",":P","Ann",,,,` + "\n" + `,,,"0","1","KNOWS","x"`, "0>1:KNOWS[name:x]"},
		"Neptune":            {"~id,~from,~to,~label,weight:Double,source\ne1,v1,v2,created,0.4,web\n", "v1>v2:created[source:web weight:0.4 ~id:e1]"},
		"Gephi":              {"Source,Target,Type,Id,Label,timeset,Weight\na,b,Directed,0,,,1\nb,c,Undirected,1,,,2\n", "a>b[Id:0 Weight:1]|b>c[Id:1 Weight:2]|c>b[Id:1 Weight:2]"},
		"KGTK":               {"id\tnode1\tlabel\tnode2\ne1\tQ1\tP31\tQ5\n", "Q1>Q5:P31[id:e1]"},
		"triples":            {"head\trelation\ttail\nann\tknows\tbob\n", "ann>bob:knows"},
		"Cytoscape's table":  {"source,interaction,target\na,pp,b\n", "a>b[interaction:pp]"},
		"networkx":           {"0 1 {}\n1 2 {}\n", "0>1|1>2"},
		"networkx, data": {
			`a b {'weight': np.float64(1.5), 'note': 'it\'s, a # "x"\xa0', 'no': None}` + "\n" + `b c {'tags': ['a', '}'], 'type': "ann's", 7: True}`,
			"a>b[note:it's, a # \"x\"\u00a0 weight:1.5]|b>c:ann's[7:True tags:['a', '}']]",
		},
		"networkx, commas":      {"New York,b,{'w': 1, 'c': 2}\nb,c,{}\n", "New York>b[c:2 w:1]|b>c"},
		"a dictionary in CSV":   {"from,to,data\na,b,\"x {'w': 1}\"\n", "a>b[data:x {'w': 1}]"},
		"pandas":                {",source,target\n0,ann,bob\n5,bob,cy\n", "ann>bob|bob>cy"},
		"pandas, own names":     {"\tuser\tfriend\n0\tann\tbob\n1\tbob\tcy\n", "ann>bob|bob>cy"},
		"pandas, no names":      {",0,1\n0,0,1\n1,0,2\n2,1,2\n", "0>1|0>2|1>2"},
		"R's write.csv":         {`"","V1","V2"` + "\n" + `"1","ann","bob"`, "ann>bob"},
		"R, no row names":       {"V1,V2,V3\n1,2,x\n", "1>2[V3:x]"},
		"vertices V1 and V2":    {"V1,V2\nV2,V3\n", "V1>V2|V2>V3"},
		"R's write.csv2":        {`"";"from";"to";"weight"` + "\n" + `"1";"ann";"bob";1,5`, "ann>bob[weight:1,5]"},
		"R's write.table":       {`"from" "to"` + "\n" + `"1" "ann" "bob"` + "\n" + `"2" "bob" "cy"`, "ann>bob|bob>cy"},
		"a header in a comment": {"#target\tsource\nb\ta\n", "a>b"},
		"numbered rows":         {"#,Source,Target\n1,a,b\n", "a>b"},
		"Markdown":              {"| source | target |\n| --- | --- |\n| a | b |\n", "a>b"},
		"two files in one":      {"source,target\na,b\nsource,target\nb,c\n", "a>b|b>c"},
		"lone CRs":              {"# x\rsource,target\ra,b\r\r\"b\rb\",c\r", "a>b|b\rb>c"},
		"Excel's separator":     {"sep=;\r\na,1;b\r\nb;c,2\r\n", "a,1>b|b>c,2"},
		"a padded title":        {"Friends,,\n,,\nSource,Target,Type\na,b,t\n", "a>b:t"},
		"a title of two cells":  {"Friends,May\nSource,Target\nAnn,Bob\n", "Ann>Bob"},
		"titles in prose":       {"Flights from Oslo to Rome\n5\" disks; and, more\n\nfrom\tto\na\tb\n", "a>b"},
		"a table in column B":   {",Friends,\n,Source,Target\n,a,b\n", "a>b"},
		"an edge of such names": {"start,a\nstart,end\na,end\n", "start>a|start>end|a>end"},
		"Namibia":               {"from,to\nZA,NA\n", "ZA>NA"},
		"numbered users":        {"user1,user2\nuser3,user4\n", "user1>user2|user3>user4"},
	} {
		got, err := read(c.text, edgelist.Options{})
		if assert.NoError(t, err, name) {
			assert.Equal(t, c.want, got, name)
		}
	}
}

func TestAHeaderThatIsAnnouncedIsReadByItsWords(t *testing.T) {
	for text, want := range map[string]string{
		"head\trelation\ttail\nann\tknows\tbob\n":  "ann>bob:knows",
		"drug,relation,disease\naspirin,eases,flu": "aspirin>flu:eases",
		"Friends,,\nwho,whom,since\na,b,2020\n":    "a>b[since:2020]",
	} {
		got, err := read(text, edgelist.Options{Header: new(true)})
		require.NoError(t, err, "%q", text)
		assert.Equal(t, want, got)
	}
	for _, text := range []string{"type,who,whom\nt,a,b\n", "id,who,whom\n1,a,b\n2,b,c\n", "x,y,z\na,is,b\nb,has,c\n", "tail,relation,head\na,r,b\n"} {
		_, err := read(text, edgelist.Options{Header: new(true)})
		assert.ErrorContains(t, err, "does not show which columns are the ends", "%q", text)
	}
}

func TestASIFRowHasSeveralTargets(t *testing.T) {
	for text, want := range map[string]string{
		"a pp b c\nalone\n1 pd 2\n": "a>b:pp|a>c:pp|1>2:pd",
		"x y\na b\tpp\tc,d\te\n":    "a b>c,d:pp|a b>e:pp",
	} {
		got, err := read(text, edgelist.Options{SIF: true})
		require.NoError(t, err, "%q", text)
		require.Equal(t, want, got)
	}
}

func TestWhatWouldBeMisreadIsRefused(t *testing.T) {
	for text, why := range map[string]string{
		":START_ID(Person),:END_ID(Movie)\n1,2\n2,3\n": `line 3: the file keeps the ids of its two ends apart, and "2" is at both`,
		"% bip unweighted\n1 1\n":                      "two vertices would become one",
		"Id,Label\nn1,Ann\n":                           "a table of vertices",
		"personId:ID,name,:LABEL\np1,Ann,Person\n":     "a table of vertices",
		",a,b\na,0,1\nb,1,0\n":                         "adjacency matrix",
		"0 1 1 0\n0 0 1 0\n0 0 0 1\n0 0 0 0\n":         "adjacency matrix",
		"0,1\nann,bob\n":                               "as pandas does",
		"node1,node2\nnode2,node3\n":                   "there are vertices with such names",
		"start,end\nstart,a\na,end\n":                  "there are vertices with such names",
		"0,ann,bob\n1,bob,cy\n":                        "may only number the rows",
		"ann knows bob\nbob likes cy\n":                "either may be the type",
		"from,to\na,b\nTotal,1\n":                      "the sum of the rows above",
		"\"\",\"from\",\"to\"\n\"1\",\"a\",NA\n":       "a missing value",
		"from,to\n1,2\nNULL,3\n":                       "a missing value",
		"from,to\na,b\n#N/A,c\n":                       "a missing value",
		"from,to\n1,2.0\n2,3.0\n":                      "both 2 and 2.0",
		"a,b\nc\x00,d\n":                               "a zero byte",
		"from,to\n1,2,5\n2,3,5\n":                      "it has 3 columns",
		"New York Oslo {}\n":                           "it has 4 columns",
		"a b {'w': 'open}\n":                           "is not a dictionary",
		"sep=:\na:b\n":                                 `":" parts its columns`,
		"#x.py\n# GMT Tue Dec 29\n# \n0 1 2\n":         "adjacency list",
		"# ann\nbob 1.5\n# bob\ncy 2.0\n":              "LGL",
		"*Vertices 2\n1 \"a\"\n":                       "Pajek",
		"graph [\n  directed 1\n":                      "GML",
		"digraph {\n a -> b\n}\n":                      "DOT",
		"<?xml version='1.0'?>\n<graphml>\n":           "XML",
		"{\"nodes\": []}":                              "JSON",
		"<a> <p> <b> .\n":                              "RDF",
		"%MatrixMarket matrix\n2 2 1\n":                "Matrix Market",
	} {
		_, err := read(text, edgelist.Options{})
		assert.ErrorContains(t, err, why, "%q", text)
	}
}

func TestACRLFThatIsReadInTwoPartsEndsOneLine(t *testing.T) {
	r, err := edgelist.NewReader(iotest.OneByteReader(strings.NewReader(strings.Repeat("a,b\r\n", 5000))), edgelist.Options{})
	require.NoError(t, err)
	for want := 1; want <= 5000; want++ {
		_, line, err := r.Next()
		require.NoError(t, err)
		require.Equal(t, want, line)
	}
}

func FuzzAnyText(f *testing.F) {
	for _, text := range []string{",a,b\n0,c,d\n", "sep=;\nT\nfrom;to\na;b\n", "a b {'w': [1]}\n", "#,from,to\n\"\n\",a,b\n"} {
		f.Add(text, true)
	}
	f.Fuzz(func(t *testing.T, text string, header bool) {
		for _, options := range []edgelist.Options{{}, {Header: &header}, {SIF: true}} {
			edges, err := read(text, options)
			if err == nil && !strings.Contains(text, ">") {
				require.False(t, strings.HasPrefix(edges, ">"), "an edge lacks an end")
			}
		}
	})
}
