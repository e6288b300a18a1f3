// Orders is a program that joins a store and takes orders from 16 goroutines, until its input ends.
// It prints "joined", and then a line for each order that has committed: its key, and how many microseconds that took.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket"
)

func main() {
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, name string) error {
	db, err := picket.Join(ctx, os.Getenv("PICKET_STORE"), picket.WithCacheDir(os.Getenv("PICKET_CACHE_DIR")), picket.WithName(name))
	if err != nil {
		return err
	}
	fmt.Println("joined")
	working, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		_, _ = io.Copy(io.Discard, os.Stdin) // an error ends the input too
	}()
	var group errgroup.Group
	for worker := range 16 {
		group.Go(func() (err error) {
			for n := 0; working.Err() == nil && err == nil; n++ {
				err = order(ctx, db, fmt.Sprintf("order/%s/%d/%d", name, worker, n))
			}
			return err
		})
	}
	err = group.Wait()
	return errors.Join(err, db.Close())
}

func order(ctx context.Context, db *picket.DB, key string) error {
	began := time.Now()
	err := db.Update(ctx, func(tx *picket.Tx) error {
		return errors.Join(tx.Add([]byte("count"), 1), tx.Put([]byte(key), make([]byte, 256)))
	})
	if err == nil {
		fmt.Println(key, time.Since(began).Microseconds())
	}
	return err
}
