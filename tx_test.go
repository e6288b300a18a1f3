package picket_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/testing/rig"
)

func TestAFunctionThatFailsWritesNothing(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		err := db.Update(t.Context(), func(tx *picket.Tx) error {
			require.NoError(t, tx.Put([]byte("a"), nil))
			return io.EOF
		})
		require.Equal(t, io.EOF, err)
		require.Panics(t, func() {
			_ = db.Update(t.Context(), func(tx *picket.Tx) error { panic(tx.Put([]byte("a"), nil) == nil) })
		})
		require.Empty(t, read(t, db))
	})
}

func TestWhatIsPastALimitIsRefusedAndSpoilsTheTransaction(t *testing.T) {
	largest := make([]byte, picket.MaxValueSize)
	eachWay(t, func(t *testing.T, db *picket.DB) {
		for want, write := range map[string]func(*picket.Tx) error{
			"the key is empty":    func(tx *picket.Tx) error { return tx.Put(nil, nil) },
			"the limit is 16 KiB": func(tx *picket.Tx) error { return tx.Delete(largest[:picket.MaxKeySize+1]) },
			"the limit is 8 MiB":  func(tx *picket.Tx) error { return tx.Put([]byte("k"), make([]byte, picket.MaxValueSize+1)) },
			"the limit is 64 MiB": func(tx *picket.Tx) (err error) {
				for i := 0; i < 8 && err == nil; i++ {
					err = tx.Put(fmt.Append(nil, i), largest)
				}
				return err
			},
		} {
			err := db.Update(t.Context(), func(tx *picket.Tx) error {
				require.NoError(t, tx.Put([]byte("a"), nil))
				require.ErrorContains(t, write(tx), want)
				return nil
			})
			require.ErrorIs(t, err, picket.ErrRolledBack)
			require.ErrorContains(t, err, want)
		}
		require.Empty(t, read(t, db))

		atTheLimits := rig.Data{strings.Repeat("z", picket.MaxKeySize): string(largest), "a": string(largest)}
		put(t, db, atTheLimits)
		require.True(t, fmt.Sprint(atTheLimits) == fmt.Sprint(read(t, db))) //nolint:testifylint // a diff would be megabytes
	})
}

func TestSlicesAreCopied(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		for range 2 {
			require.NoError(t, db.Update(t.Context(), func(tx *picket.Tx) error {
				key, value := []byte("k"), []byte("v")
				if old, err := tx.Get(key); err == nil {
					require.Equal(t, value, old)
					clear(old)
				}
				require.NoError(t, tx.Put(key, value))
				own, err := tx.Get(key)
				clear(key)
				clear(value)
				clear(own)
				return err
			}))
			require.Equal(t, rig.Data{"k": "v"}, read(t, db))
		}
	})
}

func TestMisuseIsAnError(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		ctx, key := t.Context(), []byte("k")
		require.ErrorIs(t, db.View(ctx, func(tx *picket.Tx) error { return tx.Put(key, nil) }), picket.ErrReadOnly)
		require.ErrorContains(t, db.Update(ctx, (*picket.Tx).Commit), "end their own transaction")

		tx := begin(t, db)
		require.NoError(t, errors.Join(tx.Put(key, nil), tx.Rollback(), tx.Rollback()))
		require.ErrorIs(t, tx.Put(key, nil), picket.ErrTxDone)
		require.ErrorIs(t, tx.Commit(), picket.ErrTxDone)

		cancelled, cancel := context.WithCancel(ctx)
		err := db.Update(cancelled, func(tx *picket.Tx) error { defer cancel(); return tx.Put(key, nil) })
		require.ErrorIs(t, err, context.Canceled)
		require.ErrorIs(t, err, picket.ErrRolledBack)
		require.Empty(t, read(t, db))

		tx = begin(t, db)
		require.NoError(t, errors.Join(tx.Put(key, nil), db.Close(), db.Close()))
		_, err = tx.Get([]byte("other"))
		require.ErrorIs(t, err, picket.ErrClosed)
		require.ErrorIs(t, tx.Commit(), picket.ErrClosed)
		require.ErrorIs(t, rig.Put(ctx, db, nil), picket.ErrClosed)
	})
}

func TestReadingThePast(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		put(t, db, rig.Data{"a": "1", "z": "1"})
		tx := begin(t, db)
		require.NoError(t, errors.Join(add(tx, "a", 1), tx.Delete([]byte("z")), tx.Commit()))
		put(t, db, rig.Data{"a": "3"})

		require.Equal(t, rig.Data{"a": "1", "z": "1"}, read(t, db, picket.AtRevision(tx.Revision()-1)))
		require.Equal(t, rig.Data{"a": "2"}, read(t, db, picket.AtRevision(tx.Revision())))
		require.ErrorIs(t, begin(t, db, picket.AtRevision(tx.Revision())).Delete([]byte("a")), picket.ErrReadOnly)

		// No revision that a caller supplies moves the clock.
		for _, revision := range []int64{1 << 52, 1_800_000_000e9, 1<<63 - 1} {
			_, err := db.Begin(t.Context(), picket.AtRevision(revision))
			require.ErrorIs(t, err, picket.ErrFuture)
		}
		require.Less(t, begin(t, db).Revision(), int64(1<<52))
	})
}

func TestLongScansComeWholeAndInOrder(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		data := rig.Data{}
		for i := range 9000 {
			data[fmt.Sprintf("%c%d", 'a'+i%26, i)] = ""
		}
		put(t, db, data)
		tx := begin(t, db)
		for direction, items := range map[int]func(func(picket.Item, error) bool){
			1: tx.Scan(picket.Range{}), -1: tx.ScanReverse(picket.Range{}),
		} {
			var keys [][]byte
			for item, err := range items {
				require.NoError(t, err)
				keys = append(keys, item.Key)
				if len(keys) > 1 {
					require.Equal(t, direction, bytes.Compare(item.Key, keys[len(keys)-2]))
				}
			}
			require.Len(t, keys, len(data))
		}
	})
}
