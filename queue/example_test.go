package queue_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/queue"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	db, err := picket.Open(ctx, "mem://")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = db.Close() }()
	invoices := queue.New("invoices")

	err = db.Update(ctx, func(tx *picket.Tx) error {
		return errors.Join(tx.Put([]byte("order/7"), []byte("paid")), invoices.Enqueue(tx, []byte("7")))
	})
	if err != nil {
		log.Panic(err)
	}

	err = invoices.Work(ctx, db, queue.Options{}, func(ctx context.Context, job *queue.Job) error {
		defer stop() // a service would go on
		fmt.Printf("order %s, attempt %d\n", job.Payload, job.Attempt)
		return db.Update(ctx, func(tx *picket.Tx) error {
			return errors.Join(tx.Add([]byte("invoiced"), 1), job.Finish(tx))
		})
	})
	if err != nil {
		log.Panic(err)
	}
	// Output: order 7, attempt 1
}
