package picket_test

import (
	"flag"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/server"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
)

func TestMain(m *testing.M) {
	// Every run draws the same cases, unless -rapid.seed asks for others.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// eachWay runs a test of the API on one cell, and on cells that part "a", "m" and "z":
// embedded, dialled to three nodes on virtual time, joined to another process, and dialled to a node over gRPC.
func eachWay(t *testing.T, test func(t *testing.T, db *picket.DB)) {
	borders := []string{"h", "q"}
	for name, borders := range map[string][]string{"one cell": nil, "three cells": borders} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, borders, func(w *rig.World) { test(w.T, w.Process("writer").DB()) })
		})
	}
	t.Run("three nodes", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			c := sim.NewCluster(t.Context(), 1, borders)
			defer c.Close()
			require.NoError(t, c.StartAll("n1", "n2", "n3"))
			db, err := c.Dial(t.Context(), "client")
			require.NoError(t, err)
			test(t, db)
		})
	})
	t.Run("joined", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			c := sim.NewCluster(t.Context(), 1, borders)
			defer c.Close()
			writer, router := c.AddJoiner("writer"), c.AddJoiner("router")
			require.NoError(t, writer.Start())
			require.NoError(t, router.Start())
			test(t, router.DB())
		})
	})
	t.Run("gRPC", func(t *testing.T) {
		config := server.NewConfig("mem://")
		config.Listen, config.Node.Borders = "127.0.0.1:0", [][]byte{[]byte(borders[0]), []byte(borders[1])}
		s, err := server.Start(t.Context(), config)
		require.NoError(t, err)
		defer func() { require.NoError(t, s.Close()) }()
		db, err := picket.Dial(t.Context(), s.Listening)
		require.NoError(t, err)
		defer func() { require.NoError(t, db.Close()) }()
		test(t, db)
	})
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
