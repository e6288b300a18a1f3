package picket_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/picketdb/picket"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	db, err := picket.Open(ctx, "mem://") // or "./data", or "s3://bucket/shop"
	must(err)
	defer func() { must(db.Close()) }()

	must(db.Update(ctx, func(tx *picket.Tx) error {
		if _, err := tx.Get([]byte("seat/12A")); !errors.Is(err, picket.ErrNotFound) {
			return errors.Join(errors.New("the seat cannot be had"), err)
		}
		return errors.Join(tx.Put([]byte("seat/12A"), []byte("order/7")), tx.Put([]byte("order/7"), []byte("paid")))
	}))

	must(db.View(ctx, func(tx *picket.Tx) error {
		for item, err := range tx.Scan(picket.Prefix([]byte("seat/"))) {
			if err != nil {
				return err
			}
			fmt.Printf("%s %s\n", item.Key, item.Value)
		}
		return nil
	}))
	// Output: seat/12A order/7
}

func ExampleAtRevision() {
	ctx := context.Background()
	db, err := picket.Open(ctx, "mem://")
	must(err)
	defer func() { must(db.Close()) }()

	tx, err := db.Begin(ctx)
	must(err)
	must(tx.Put([]byte("price"), []byte("10")))
	must(tx.Commit())
	must(db.Update(ctx, func(tx *picket.Tx) error { return tx.Put([]byte("price"), []byte("12")) }))

	must(db.View(ctx, func(then *picket.Tx) error {
		price, err := then.Get([]byte("price"))
		fmt.Printf("%s\n", price)
		return err
	}, picket.AtRevision(tx.Revision())))
	// Output: 10
}

func ExampleDB_Outcome() {
	ctx := context.Background()
	db, err := picket.Open(ctx, "mem://")
	must(err)
	defer func() { must(db.Close()) }()

	err = db.Update(ctx, func(tx *picket.Tx) error { return tx.Put([]byte("order/7"), []byte("paid")) })
	if unknown, ok := errors.AsType[*picket.UnknownError](err); ok {
		_, err = db.Outcome(ctx, unknown.ID)
	}
	switch {
	case err == nil:
		fmt.Println("committed")
	case errors.Is(err, picket.ErrUnknown):
		fmt.Println("ask again later")
	default:
		fmt.Println("not committed, and safe to try again")
	}
	// Output: committed
}
