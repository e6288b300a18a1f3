package picket_test

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/testing/rig"
)

const accountsFixture = "testdata/format2-accounts"

func TestTheAccountsOfFormat2Open(t *testing.T) {
	want := accounts.Set{
		Enabled: true, Revision: 9,
		Users: []accounts.User{
			{Name: "app", NoPassword: true, Roles: []string{"reader", "shop"}},
			{Name: "root", Hash: []byte("$2a$04$ a hash is stored as it is"), Roles: []string{"root"}},
		},
		Roles: []accounts.Role{
			{Name: "reader", Permissions: []accounts.Permission{{Key: []byte{0}, End: []byte{0}, Read: true}}},
			{Name: "shop", Permissions: []accounts.Permission{{Key: []byte("a"), Write: true}, {Key: []byte("shop/"), End: []byte("shop0"), Read: true, Write: true}}},
		},
	}
	if *remake2 {
		rig.Run(t, nil, func(w *rig.World) {
			n := w.Process("importer").Node()
			_, err := kv.Update(w.Ctx, n, func(tx *kv.Tx) error { return accounts.Replace(tx, want) })
			require.NoError(t, errors.Join(err, n.Close()))
			require.NoError(t, errors.Join(os.RemoveAll(accountsFixture), os.CopyFS(accountsFixture, w.Save())))
		})
	}
	rig.Run(t, nil, func(w *rig.World) {
		time.Sleep(time.Minute) // its timestamps are from the first seconds of virtual time
		w.Load(os.DirFS(accountsFixture))
		w.Check()
		require.Empty(w.T, w.Read(), "they are no user's keys")
		snapshot, err := w.Process("writer").Node().Snapshot(w.Ctx, kv.Read{At: kv.Now})
		require.NoError(w.T, err)
		got, err := accounts.Read(w.Ctx, snapshot)
		require.NoError(w.T, err)
		require.Equal(w.T, want, got)
	})
}
