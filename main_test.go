package picket_test

import (
	"flag"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/rig"
)

func TestMain(m *testing.M) {
	// Every run draws the same cases, unless -rapid.seed asks for others.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// eachWay runs a test of the API on one cell, and on cells that part "a", "m" and "z".
func eachWay(t *testing.T, test func(t *testing.T, db *picket.DB)) {
	for name, borders := range map[string][]string{"one cell": nil, "three cells": {"h", "q"}} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, borders, func(w *rig.World) { test(w.T, w.Process("writer").DB()) })
		})
	}
}

func put(t *testing.T, db *picket.DB, data rig.Data) {
	t.Helper()
	require.NoError(t, rig.Put(t.Context(), db, data))
}

func read(t *testing.T, db *picket.DB, options ...picket.TxOption) rig.Data {
	t.Helper()
	data, err := rig.Read(t.Context(), db, options...)
	require.NoError(t, err)
	return data
}

func begin(t *testing.T, db *picket.DB, options ...picket.TxOption) *picket.Tx {
	t.Helper()
	tx, err := db.Begin(t.Context(), options...)
	require.NoError(t, err)
	return tx
}

func add(tx *picket.Tx, key string, amount int) error {
	value, err := tx.Get([]byte(key))
	if err != nil {
		return err
	}
	n, err := strconv.Atoi(string(value))
	if err != nil {
		return err
	}
	return tx.Put([]byte(key), []byte(strconv.Itoa(n+amount)))
}
