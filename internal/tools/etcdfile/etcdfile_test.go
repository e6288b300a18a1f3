package etcdfile

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/kv"
)

const sampleKeys = 12

var sampleAccounts = accounts.Set{
	Enabled: true, Revision: 9,
	Users: []accounts.User{{Name: "certified", NoPassword: true}, {Name: "root", Hash: []byte("hash"), Roles: []string{"app", "root"}}},
	Roles: []accounts.Role{{Name: "app", Permissions: []accounts.Permission{
		{Key: []byte("a"), Read: true}, {Key: []byte("b"), End: []byte("c"), Write: true}, {Key: []byte("c"), End: []byte{0}, Read: true, Write: true},
	}}},
}

// sample is a member's database, so it has no hash to give damage away. Its keys take a branch and several leaves.
func sample(tb testing.TB, change func(*builder) error) (content []byte) {
	b, err := newBuilder(scratchIn(tb.TempDir()))
	require.NoError(tb, err)
	for i := range int64(sampleKeys) {
		pair := &mvccpb.KeyValue{Key: fmt.Append(nil, "key", i), Value: make([]byte, 200*i), ModRevision: i + 2}
		require.NoError(tb, b.putMessage(keyBucket, versionKey(i+2, 0), pair))
	}
	require.NoError(tb, errors.Join(writeAccounts(b, sampleAccounts), change(b)))
	require.NoError(tb, b.stream(func(part []byte, _ int64) error {
		content = append(content, part...)
		return nil
	}))
	require.NoError(tb, b.close())
	return content[:len(content)-sha256.Size]
}

func unchanged(*builder) error { return nil }

func readAll(ctx context.Context, content []byte) (keys int, set accounts.Set, _ error) {
	f, err := Open(ctx, bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return 0, set, err
	}
	index, err := f.Keys(ctx, nil)
	if err != nil {
		return 0, set, err
	}
	set, accountsErr := f.Accounts(ctx)
	_, leasesErr := f.TTLs(ctx)
	err = index.Each(ctx, func(*mvccpb.KeyValue) error {
		keys++
		return nil
	})
	return keys, set, errors.Join(err, accountsErr, leasesErr, f.EachInSpace(ctx, func(string, kv.Write) error { return nil }), index.Close())
}

func TestAccountsComeBackAsTheyWere(t *testing.T) {
	_, set, err := readAll(t.Context(), sample(t, unchanged))
	require.NoError(t, err)
	require.Equal(t, sampleAccounts, set)
}

// Damage to a name or a value cannot show. Any other must not pass for a file with fewer keys or users.
func TestNoDamagedByteLosesAKeySilently(t *testing.T) {
	content := sample(t, unchanged)
	for i, was := range content {
		if !slices.ContainsFunc(content[max(0, i-8):i+1], func(b byte) bool { return b != 0 }) {
			continue // it is padding, or within a value
		}
		for _, mask := range []byte{0x01, 0xff} {
			content[i] = was ^ mask
			keys, set, err := readAll(t.Context(), content)
			renamed := i >= 3 && string(content[i-3:i]) == "key" || i >= 4 && string(content[i-4:i-1]) == "key"
			if err == nil && !renamed {
				require.Equal(t, []int{sampleKeys, 2, 1}, []int{keys, len(set.Users), len(set.Roles)}, "byte %d, mask %x", i, mask)
			}
		}
		content[i] = was
	}
}

func TestAFileThatCannotBeServedIsRefused(t *testing.T) {
	for cause, change := range map[string]func(*builder) error{
		`format of etcd "3.8.0"`: func(b *builder) error { return b.put(metaBucket, []byte(storageVersionKey), []byte("3.8.0")) },
		"is not a revision":      func(b *builder) error { return b.put(keyBucket, []byte("short"), []byte{}) },
		"to have the role root": func(b *builder) error {
			return writeAccounts(b, accounts.Set{Enabled: true, Users: []accounts.User{{Name: "root"}}})
		},
	} {
		_, _, err := readAll(t.Context(), sample(t, change))
		require.ErrorContains(t, err, cause)
	}
}

func TestALeaseInPlaceOfADeadlineEndsNoEarlierAndLittleLater(t *testing.T) {
	ttls := map[int64]bool{}
	for left := time.Millisecond; left < 35*365*24*time.Hour; left += left/2000 + time.Millisecond {
		ttl := ttlFor(left)
		ttls[ttl] = true
		if late := time.Duration(ttl)*time.Second - left; late < 0 || late > time.Second+left/500 {
			t.Fatalf("%s becomes %d seconds", left, ttl)
		}
	}
	require.Less(t, len(ttls), 12_000)
}

func FuzzRead(f *testing.F) {
	f.Add(sample(f, unchanged))
	f.Fuzz(func(t *testing.T, content []byte) {
		if _, _, err := readAll(t.Context(), content); err != nil {
			require.ErrorContains(t, err, "the file is")
		}
	})
}
