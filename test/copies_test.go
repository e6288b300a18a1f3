package test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/tools/clone"
)

func (c cli) copyTo(dest string) (result clone.Result) {
	require.NoError(c.tb, json.Unmarshal([]byte(c.run("copy", dest, "--json")), &result))
	return result
}

// count keeps two keys of different cells equal, and raises them until stop is called.
func count(t *testing.T, db *picket.DB) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var group errgroup.Group
	group.Go(func() (err error) {
		for n := 0; err == nil && wait.Sleep(ctx, 50*time.Millisecond) == nil; n++ {
			err = rig.Put(t.Context(), db, rig.Data{"a": strconv.Itoa(n), "z": strconv.Itoa(n)})
		}
		return err
	})
	return func() {
		cancel()
		require.NoError(t, group.Wait())
	}
}

func TestADatabaseUnderLoadIsCopiedThroughThreeCloudsAndKeptUpToDate(t *testing.T) {
	const keys = 1000
	startMinIO(t)
	chain := []string{s3Store, startAzurite(t).store("db"), startFakeGCS(t).store("db"), t.TempDir()}
	source := &node{cli: newCLI(t, s3Store), name: "n1", address: freeAddress(t), flags: []string{"--heartbeat", "1s"}}
	source.run("init", "--split-at", string(bulkKey(keys/2)))
	source.start()
	source.await("/health")
	db := cluster{source}.dial()
	put := func(indexes []int, salt int) {
		require.NoError(t, db.Update(t.Context(), func(tx *picket.Tx) (err error) {
			for _, i := range indexes {
				err = errors.Join(err, tx.Put(bulkKey(i), bulkValue(i+salt)))
			}
			return err
		}))
	}
	put(rand.Perm(keys), 0)
	defer count(t, db)()

	round := func() (sent []int64) {
		var moment, want string
		for i, dest := range chain[1:] {
			result := newCLI(t, chain[i]).copyTo(dest)
			if i == 0 {
				moment = fmt.Sprint(result.Revision)
				want = source.run("export", "--at", moment)
			}
			require.Equal(t, moment, fmt.Sprint(result.Revision))
			require.True(t, want == newCLI(t, dest).run("export"), "%s is not the source at revision %s", dest, moment) //nolint:testifylint // a diff would be megabytes long
			sent = append(sent, result.Sent)
		}
		return sent
	}
	first := round()
	put(rand.Perm(keys)[:keys/100], keys)
	second := round()
	t.Log("sent", first, "and then", second)
	for i := range first {
		require.Greater(t, first[i], int64(keys*valueSize))
		require.Less(t, second[i], first[i]/10)
	}

	last := newCLI(t, chain[3])
	require.Contains(t, last.run("check"), "iB: ok")
	require.Equal(t, last.run("get", "a"), last.run("get", "z"))
	last.run("put", "recovered", "yes")
	require.Contains(t, newCLI(t, chain[2]).fail("copy", chain[3]), "has been opened for writing")
}

// startOtherMinIO starts a server with keys of its own, and the same bucket as the first.
// The profiles "other" and "alias" lead there, and "wrong" has the first server's keys.
func startOtherMinIO(t *testing.T) {
	const user, password = "the-other-user", "the-other-password"
	dir, address := t.TempDir(), freeAddress(t)
	runMinIO(t, dir, address, user, password)

	profile := func(name, key, secret string) string {
		return fmt.Sprintf("[profile %s]\nregion = us-east-1\nendpoint_url = http://%s\naws_access_key_id = %s\naws_secret_access_key = %s\n", name, address, key, secret)
	}
	settings := profile("other", user, password) + profile("alias", user, password) +
		profile("wrong", os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config"), []byte(settings), 0o600))
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(dir, "config"))

	cfg, err := config.LoadDefaultConfig(t.Context(), config.WithSharedConfigProfile("other"), config.WithRetryMaxAttempts(1))
	require.NoError(t, err)
	client := s3.NewFromConfig(cfg, func(o *s3.Options) { o.UsePathStyle, o.BaseEndpoint = true, new("http://"+address) })
	require.NoError(t, makeBucket(t.Context(), client))
}

func TestADatabaseMovesBetweenTwoServersWithDifferentKeys(t *testing.T) {
	startMinIO(t)
	startOtherMinIO(t)
	old, moved := newCLI(t, s3Store), newCLI(t, s3Store+"?profile=other")
	old.run("put", "k", "v")
	require.Contains(t, old.fail("move", s3Store+"?profile=wrong"), "store "+s3Store+"?profile=wrong: ")

	old.run("move", moved.store)
	require.Contains(t, old.fail("get", "k"), "has moved to "+moved.store)
	moved.run("put", "l", "w")
	require.Equal(t, "k\tv\nl\tw\n", moved.run("scan"))
	refusal, err := moved.command("copy", s3Store+"/backup?profile=alias").CombinedOutput()
	require.EqualError(t, err, "exit status 2")
	require.Contains(t, string(refusal), "both profiles lead to one server")
}
