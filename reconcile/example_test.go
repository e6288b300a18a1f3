package reconcile_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/reconcile"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx, key := context.Background(), []byte("inspected")
	var sites []*picket.DB
	for _, day := range []string{"2026-03-02", "2026-03-05"} {
		db, err := picket.Open(ctx, "mem://")
		must(err)
		defer func() { must(db.Close()) }()
		must(db.Update(ctx, func(tx *picket.Tx) error { return tx.Put(key, []byte(day)) }))
		sites = append(sites, db)
	}

	greatest := func(c reconcile.Conflict) (reconcile.Version, error) {
		return slices.MaxFunc(c.Versions, func(a, b reconcile.Version) int { return bytes.Compare(a.Value, b.Value) }), nil
	}
	report, err := reconcile.Sync(ctx, sites[0], sites[1], reconcile.WithMerge(greatest))
	must(err)

	must(sites[0].View(ctx, func(tx *picket.Tx) error {
		day, err := tx.Get(key)
		fmt.Printf("%s, with %d conflicts left\n", day, report.Conflicts)
		return err
	}))
	// Output: 2026-03-05, with 0 conflicts left
}
