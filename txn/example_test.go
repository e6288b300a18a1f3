package txn_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/picketdb/picket/txn"
)

func Example() {
	ctx := context.Background()
	stock, mail := txn.InProcess("stock"), txn.InProcess("mail")
	domain, err := txn.Open(ctx, txn.MemoryLog("shop", txn.DropTail), []txn.Participant{stock, mail})
	if err != nil {
		log.Fatal(err)
	}

	left := 1
	reserve := func(_ context.Context, e *txn.Effects) error {
		if left == 0 {
			return errors.New("sold out")
		}
		left--
		e.OnAbort(func() { left++ })
		return nil
	}
	thank := func(_ context.Context, e *txn.Effects) error {
		e.OnConfirm(func(context.Context) error { _, err := fmt.Println("thank you for your order"); return err })
		return nil
	}
	for range 2 {
		fmt.Println(domain.Update(ctx, func(tx *txn.Tx) error {
			return errors.Join(txn.Stage(tx, stock, reserve), txn.Stage(tx, mail, thank))
		}))
	}
	if err := domain.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// thank you for your order
	// <nil>
	// transaction rolled back: participant "stock": sold out
}
