package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/graph"
)

// The shop keeps a graph of who has referred whom. Its customers share a few names, and keep changing them.
const (
	referralsPrefix = "b" + shopMark + "graph/"
	customers       = 8

	refer = `MERGE (a:Customer {id: $from}) MERGE (b:Customer {id: $to}) SET a.name = $name CREATE (a)-[:REFERRED {id: $id}]->(b)`
)

var (
	referrals     = graph.New(referralsPrefix)
	customerNames = []string{"ann", "bo", "cy", ""}
)

func (c *shopper) refer(id string) {
	if c.Splitter && c.dice.percent(8) {
		c.spawn(func() {
			c.splitAt([]byte(referralsPrefix + oneOf(c.dice, "%/index", "%/label", "ann/node", "bo/out", "cy")))
		})
	}
	parameters := map[string]any{"id": id, "from": c.dice.below(customers), "to": c.dice.below(customers), "name": oneOf(c.dice, customerNames...)}
	err := c.update(func(tx *picket.Tx) error {
		if _, err := referrals.Query(c.ctx, tx, refer, parameters); err != nil {
			return errors.Join(errUnread, err)
		}
		return nil
	})
	c.history.note("referral %s, of %v, ends with: %v", id, parameters, err)
	c.shop.locked(func() { c.shop.referrals[id] = err })
}

// alterReferrals builds and drops a constraint beside the writers. It may be cut short at any step.
func (c *shopper) alterReferrals(string) {
	text := "CREATE CONSTRAINT one IF NOT EXISTS FOR (c:Customer) REQUIRE c.id IS UNIQUE"
	if c.dice.percent(25) {
		text = "DROP CONSTRAINT one IF EXISTS"
	}
	err := c.use(func(ctx context.Context, db *picket.DB) error { return referrals.Alter(ctx, db, text) })
	c.history.note("%s ends with: %v", text, err)
}

// checkReferrals requires each customer and each referral to be there once, whichever way it is found.
func (s *simulation) checkReferrals(ctx context.Context, tx *picket.Tx) error {
	var byName []string
	for _, name := range customerNames {
		for e, err := range referrals.Edges(tx, name, graph.Out) {
			if err != nil {
				return err
			}
			byName = append(byName, e.From+">"+e.To)
		}
	}
	var failure error
	column := func(text string) []string {
		values, err := sortedColumn(ctx, tx, text)
		failure = cmp.Or(failure, err)
		return values
	}
	ids := column("MATCH ()-[r]->() RETURN r.id")
	for what, found := range map[string][2][]string{
		"customers by label and by scan": {column("MATCH (c:Customer) RETURN c.id"), column("MATCH (c) RETURN DISTINCT c.id")},
		"customers by index and by scan": {column("MATCH (c:Customer) WHERE c.id >= 0 RETURN c.id"), column("MATCH (c) RETURN c.id")},
		"referrals at their two ends":    {ids, column("MATCH ()<-[r]-() RETURN r.id")},
		"edges and referrals": {
			slices.Sorted(slices.Values(byName)), column("MATCH (a)-->(b) WHERE a.name <> '' AND b.name <> '' RETURN DISTINCT a.name + '>' + b.name"),
		},
	} {
		if failure == nil && !slices.Equal(found[0], found[1]) {
			return fmt.Errorf("P4: the %s differ: %q and %q", what, found[0], found[1])
		}
	}
	if failure != nil {
		return failure
	}
	s.shop.referred = len(ids)
	return checkOnce("referral", s.shop.referrals, ids)
}

func sortedColumn(ctx context.Context, tx *picket.Tx, text string) (values []string, _ error) {
	result, err := referrals.Query(ctx, tx, text, nil)
	if err != nil {
		return nil, err
	}
	for row, err := range result.Rows() {
		if err != nil {
			return nil, err
		}
		values = append(values, fmt.Sprint(row[0]))
	}
	slices.Sort(values)
	return values, nil
}
