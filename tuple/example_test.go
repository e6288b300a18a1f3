package tuple_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/tuple"
)

type Player struct {
	ID    int
	Team  string
	Score int
}

func playerKey(id int) []byte { return tuple.Pack(tuple.Asc("player"), tuple.Asc(id)) }

// rankKey ends in the id, so that players with the same score each have an entry.
func rankKey(p Player) []byte {
	return tuple.Pack(tuple.Asc("rank"), tuple.Asc(p.Team), tuple.Desc(p.Score), tuple.Asc(p.ID))
}

// save writes a player and moves its entry in the index. Both are one transaction, so no reader finds them at odds.
func save(tx *picket.Tx, p Player) error {
	if err := unindex(tx, p.ID); err != nil {
		return err
	}
	value, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return errors.Join(tx.Put(playerKey(p.ID), value), tx.Put(rankKey(p), nil))
}

// unindex deletes the entry of a player as it is stored, if it is.
func unindex(tx *picket.Tx, id int) error {
	value, err := tx.Get(playerKey(id))
	if errors.Is(err, picket.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	var old Player
	if err := json.Unmarshal(value, &old); err != nil {
		return err
	}
	return tx.Delete(rankKey(old))
}

func printRanking(tx *picket.Tx, team string) error {
	for item, err := range tx.Scan(tuple.Prefix(tuple.Asc("rank"), tuple.Asc(team))) {
		if err != nil {
			return err
		}
		var score, id int
		if err := tuple.Unpack(item.Key, nil, nil, &score, &id); err != nil {
			return err
		}
		fmt.Printf("player %d has %d\n", id, score)
	}
	return nil
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// This keeps players by their ids, and an index that ranks each team from the highest score down.
func Example_secondaryIndex() {
	ctx := context.Background()
	db, err := picket.Open(ctx, "mem://")
	must(err)
	defer func() { must(db.Close()) }()

	for _, p := range []Player{
		{ID: 1, Team: "red", Score: 9},
		{ID: 2, Team: "red", Score: -5},
		{ID: 3, Team: "red", Score: 10},
		{ID: 4, Team: "redwood", Score: 50},
		{ID: 2, Team: "red", Score: 100}, // moves from last to first
	} {
		must(db.Update(ctx, func(tx *picket.Tx) error { return save(tx, p) }))
	}
	must(db.View(ctx, func(tx *picket.Tx) error { return printRanking(tx, "red") }))
	// Output:
	// player 2 has 100
	// player 3 has 10
	// player 1 has 9
}
