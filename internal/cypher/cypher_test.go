package cypher_test

import (
	"context"
	"errors"
	"iter"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/cypher"
	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/value"
	"github.com/picketdb/picket/internal/testing/rig"
)

const people = `CREATE (ann:Person {name: 'ann', age: 30})-[:KNOWS]->(bo:Person:Admin {name: 'bo', age: 25})-[:KNOWS]->(:Person {name: 'cy'})-[:KNOWS]->(ann),
	(ann)-[:LIKES {stars: 4}]->(:Film {title: 'Up'})<-[:LIKES {stars: 2}]-(bo)`

var options = cypher.Options{Prefix: "g/", Parameters: value.Map{"list": value.List{value.Int(1)}, "text": value.String("it's")}}

// answer runs a statement, and returns its rows as text.
func answer(ctx context.Context, tx *picket.Tx, text string, options cypher.Options) (string, error) {
	statement, err := cypher.Prepare(text)
	if err != nil {
		return "", err
	}
	result, err := statement.Run(ctx, tx, options)
	if err != nil {
		return "", err
	}
	var rows []string
	for row, err := range result.Rows {
		if err != nil {
			return "", err
		}
		list := value.Format(value.List(row))
		rows = append(rows, list[1:len(list)-1])
	}
	return result.Plan.String() + strings.Join(rows, " | "), nil
}

func openPeople(tb testing.TB) *picket.DB {
	db, err := picket.Open(tb.Context(), "mem://")
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, db.Close()) })
	for _, text := range []string{people, "CREATE INDEX FOR (p:Person) ON (p.age)"} {
		require.NoError(tb, db.Update(tb.Context(), func(tx *picket.Tx) error {
			_, err := answer(tb.Context(), tx, text, options)
			return err
		}))
	}
	return db
}

func begin(t *testing.T, db *picket.DB) *picket.Tx {
	tx, err := db.Begin(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, tx.Rollback()) })
	return tx
}

// languageCases yields each statement of the file, with what it must give.
func languageCases(tb testing.TB) iter.Seq2[string, string] {
	content, err := os.ReadFile("testdata/language.txt")
	require.NoError(tb, err)
	return func(yield func(text, want string) bool) {
		for line := range strings.Lines(strings.ReplaceAll(string(content), "\n\t", " ")) {
			text, want, isCase := strings.Cut(line, " =>")
			if isCase && line[0] != '#' && !yield(text, strings.TrimSpace(want)) {
				return
			}
		}
	}
}

func TestTheLanguage(t *testing.T) {
	db, cases := openPeople(t), 0
	for text, want := range languageCases(t) {
		cases++
		got, err := answer(t.Context(), begin(t, db), text, options)
		if refusal, ok := errors.AsType[*fault.Error](err); ok {
			assert.Equal(t, want, strings.TrimSpace(string(refusal.Class)+" "+refusal.Detail), "%s: %v", text, err)
			continue
		}
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
		explained, err := answer(t.Context(), begin(t, db), "EXPLAIN "+text, options)
		require.NoError(t, err, text)
		assert.True(t, strings.HasPrefix(explained, "ProduceResults"), explained)
	}
	require.Greater(t, cases, 50)
}

func TestTheTimeThatTheCallerKeepsARowDoesNotCount(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		statement, err := cypher.Prepare("UNWIND [1, 2, 3] AS i RETURN i")
		require.NoError(w.T, err)
		result, err := statement.Run(w.Ctx, begin(w.T, w.Process("writer").DB()), options)
		require.NoError(w.T, err)
		time.Sleep(2 * cypher.DefaultTimeout)
		rows := 0
		for _, err := range result.Rows {
			require.NoError(w.T, err)
			time.Sleep(2 * cypher.DefaultTimeout)
			rows++
		}
		require.Equal(w.T, 3, rows)
	})
}

// FuzzRun requires that whatever goes wrong with a statement is reported as the statement's fault.
func FuzzRun(f *testing.F) {
	db, brief := openPeople(f), options
	brief.Timeout = 200 * time.Millisecond
	for text := range languageCases(f) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := answer(t.Context(), begin(t, db), text, brief); err != nil {
			require.ErrorIs(t, err, fault.ErrStatement)
		}
	})
}
