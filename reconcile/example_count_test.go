package reconcile_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/reconcile"
)

// addUp merges two counts. With no ancestor it cannot know how much they share, and leaves them to a person.
func addUp(c reconcile.Conflict) (reconcile.Version, error) {
	if c.Ancestor == nil || c.Versions[0].Deleted || c.Versions[1].Deleted {
		return reconcile.Version{}, reconcile.ErrLeave
	}
	ours, oursErr := strconv.Atoi(string(c.Versions[0].Value))
	theirs, theirsErr := strconv.Atoi(string(c.Versions[1].Value))
	ancestor, err := strconv.Atoi(string(c.Ancestor.Value))
	return reconcile.Version{Value: []byte(strconv.Itoa(ours + theirs - ancestor))}, errors.Join(oursErr, theirsErr, err)
}

func add(tx *picket.Tx, key []byte, amount int) error {
	value, err := tx.Get(key)
	if err != nil {
		return err
	}
	count, err := strconv.Atoi(string(value))
	if err != nil {
		return err
	}
	return tx.Put(key, []byte(strconv.Itoa(count+amount)))
}

func ExampleWithThreeWayMerge() {
	ctx, stock := context.Background(), []byte("stock/42")
	shop, err := picket.Open(ctx, "mem://")
	must(err)
	defer func() { must(shop.Close()) }()
	van, err := picket.Open(ctx, "mem://")
	must(err)
	defer func() { must(van.Close()) }()

	must(shop.Update(ctx, func(tx *picket.Tx) error { return tx.Put(stock, []byte("10")) }))
	_, err = reconcile.Sync(ctx, shop, van, reconcile.WithThreeWayMerge(addUp))
	must(err)

	// Each sells three while they are apart, so both have 7.
	for _, db := range []*picket.DB{shop, van} {
		must(db.Update(ctx, func(tx *picket.Tx) error { return add(tx, stock, -3) }))
	}
	_, err = reconcile.Sync(ctx, shop, van, reconcile.WithThreeWayMerge(addUp))
	must(err)

	must(shop.View(ctx, func(tx *picket.Tx) error {
		left, err := tx.Get(stock)
		fmt.Printf("%s left\n", left)
		return err
	}))
	// Output: 4 left
}
