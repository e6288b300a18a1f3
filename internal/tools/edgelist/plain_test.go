package edgelist_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/tools/edgelist"
)

// lines turns "a,b / b,c" into a file.
func lines(text string) string { return strings.ReplaceAll(text, " / ", "\n") + "\n" }

func assertReads(t *testing.T, options edgelist.Options, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		got, err := read(lines(text), options)
		if assert.NoError(t, err, "%.80s", text) {
			assert.Equal(t, want, got, "%.80s", text)
		}
	}
}

func TestOnlyGephisTableHasADirectionForAType(t *testing.T) {
	assertReads(t, edgelist.Options{}, map[string]string{
		"source,target,type / nolan,inception,DIRECTED / scott,alien,DIRECTED": "nolan>inception:DIRECTED|scott>alien:DIRECTED",
		"from,to,type / a,b,directed / b,c,undirected":                         "a>b:directed|b>c:undirected",
		"Source,Target,Type / a,b,Directed":                                    "a>b:Directed",
		"Source,Target,Type,Id / a,b,DIRECTED,0":                               "a>b:DIRECTED[Id:0]",
		"Source,Target,Type,Id / a,b,Directed,0":                               "a>b[Id:0]",
		"Source,Target,Type / a,b,Undirected":                                  "a>b|b>a",

		"from,to,type / " + strings.Repeat("a,b,directed / ", 120) + "c,d,acted_in": strings.Repeat("a>b:directed|", 120) + "c>d:acted_in",
	})
}

func TestAnEdgeWithTheWordsOfAHeaderIsKept(t *testing.T) {
	pairs := map[string]string{
		"cat,dog / head,tail / hot,cold":          "cat>dog|head>tail|hot>cold",
		"big,small / from,to / up,down":           "big>small|from>to|up>down",
		"head,tail / tail,tip":                    "head>tail|tail>tip",
		"gen,source / source,target / target,log": "gen>source|source>target|target>log",
		"a,b / source,target / b,c":               "a>b|source>target|b>c",
		"a,b / c,d / source,target":               "a>b|c>d|source>target",
		"Ann,Bob / Start,End / Bob,Cy":            "Ann>Bob|Start>End|Bob>Cy",
		"Node5,Node6 / Node1,Node2 / Node7,Node8": "Node5>Node6|Node1>Node2|Node7>Node8",
		"a b,c / from x to y,z / p q r s,t":       "a b>c|from x to y>z|p q r s>t",
		"a b / c d # from x to / e f # p q r":     "a>b|c>d|e>f",
	}
	assertReads(t, edgelist.Options{}, pairs)
	assertReads(t, edgelist.Options{Columns: []string{"from", "to"}}, pairs)

	weighted := map[string]string{"a,b,1 / source,target,2 / b,c,3": "a>b[weight:1]|source>target[weight:2]|b>c[weight:3]"}
	assertReads(t, edgelist.Options{}, weighted)
	assertReads(t, edgelist.Options{Columns: []string{"from", "to", "weight"}}, weighted)
}

func TestARowThatMayBeAnEdgeOrNotIsRefused(t *testing.T) {
	for _, text := range []string{
		"friends,may / source,target / ann,bob",
		"Big,Small / From,To / Up,Down",
		"Ann,Bob / Source,Target / Bob,Cy",
		"1,2 / source,target / 3,4",
		"head,tail / hot,cold",
		"source,target,2 / b,c,3",
		"start,end,next / a,b,next",
		"V1,V2 / MT,IT",
	} {
		_, err := read(lines(text), edgelist.Options{})
		require.ErrorContains(t, err, "--header=false", text)
		got, err := read(lines(text), edgelist.Options{Header: new(false)})
		require.NoError(t, err, text)
		assert.Equal(t, strings.Count(text, "/"), strings.Count(got, "|"), text)
	}
}

func TestThePlainReadingStands(t *testing.T) {
	assertReads(t, edgelist.Options{}, map[string]string{
		"ann,bob,friend / ann,bob,colleague":                   "ann>bob:friend|ann>bob:colleague",
		"ann,acme,works_at / bob,acme,works_at / cy,acme,owns": "ann>acme:works_at|bob>acme:works_at|cy>acme:owns",
		"1,ann,owns / 2,bob,owns":                              "1>ann:owns|2>bob:owns",
		"person,animal / dog,mammal":                           "person>animal|dog>mammal",
		"name,string / age,int":                                "name>string|age>int",
		"0,1,1 / 1,0,1 / 1,1,0":                                "0>1[weight:1]|1>0[weight:1]|1>1[weight:0]",
		"u,v / x,y":                                            "u>v|x>y",
		"X1,X2 / Y1,Y2":                                        "X1>X2|Y1>Y2",
		"Shell,1 / Total,2":                                    "Shell>1|Total>2",
		"1.0,1.1 / 1.1,1":                                      "1.0>1.1|1.1>1",
		"2.0,2 / 1.0,2.0":                                      "2.0>2|1.0>2.0",
		"[[a]],[[b]]":                                          "[[a]]>[[b]]",
		"# friends / 1 2 / # family / 3 4":                     "1>2|3>4",
		"from,to / -,-":                                        "->-",
		"source,label,target,at:time / a,x,b,1":                "a>b[at:time:1 label:x]",
		"source,target,weight / source,a,1 / a,target,2":       "source>a[weight:1]|a>target[weight:2]",
	})
	var ratings, rated, posts, wrote []string
	for i := range 200 {
		user, film, stars := i*20%97+6, []string{"Up", "Jaws", "Heat"}[i%3], i%5+1
		ratings, rated = append(ratings, fmt.Sprintf("%d,%s,%d", user, film, stars)), append(rated, fmt.Sprintf("%d>%s[weight:%d]", user, film, stars))
		posts, wrote = append(posts, fmt.Sprintf("%d,post%d,wrote", i+1, i+326)), append(wrote, fmt.Sprintf("%d>post%d:wrote", i+1, i+326))
	}
	assertReads(t, edgelist.Options{}, map[string]string{
		strings.Join(ratings, " / "): strings.Join(rated, "|"),
		strings.Join(posts, " / "):   strings.Join(wrote, "|"),
	})
}

func TestAnAnnouncedHeaderIsTheFirstRowAndItsEndsComeFirst(t *testing.T) {
	assertReads(t, edgelist.Options{Header: new(true)}, map[string]string{
		"id,manager,since / 2,1,2020 / 3,1,2021":  "2>1[since:2020]|3>1[since:2021]",
		"id,manager,name / 2,1,ann":               "2>1[name:ann]",
		"who,whom,how / ann,bob,x / cy,bob,y":     "ann>bob[how:x]|cy>bob[how:y]",
		"user,role,since / ann,admin,2020":        "ann>admin[since:2020]",
		"name,type / age,int":                     "age>int",
		"field,type,size / age,int,4":             "age>int[size:4]",
		"who,whom / source,target / a,b":          "source>target|a>b",
		"0,1 / 0,1 / 1,2":                         "0>1|1>2",
		"node1,node2 / node1,node2 / node2,node3": "node1>node2|node2>node3",
	})
}
