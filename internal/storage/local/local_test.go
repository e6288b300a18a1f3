package local

import (
	"log/slog"
	"os"
	"testing"

	"github.com/oklog/ulid/v2"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/hlc"
)

func open(t *testing.T, root string) *Folder {
	f, err := Open(root, ulid.Make().String(), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return f
}

func TestOnlyAFreeLockAndAWholeCeilingProveAHolderDead(t *testing.T) {
	root := t.TempDir()
	first, second := open(t, root), open(t, root)
	defer func() { require.NoError(t, second.Close(true)) }()
	const used = hlc.Timestamp(1 << 40)
	require.NoError(t, first.Cover(used))

	for _, holder := range []string{first.holder, ulid.Make().String(), "..", ""} {
		_, dead := second.Dead(holder)
		require.False(t, dead, holder)
	}

	require.NoError(t, first.Close(false))
	ceiling, dead := second.Dead(first.holder)
	require.True(t, dead)
	require.Equal(t, used.Add(reach), ceiling)

	require.NoError(t, os.Truncate(first.path(first.holder, ceilingName), 5))
	_, dead = second.Dead(first.holder)
	require.False(t, dead)
}

func TestADeadHoldersTablesAreClearedAndALiveOnesAreNot(t *testing.T) {
	root := t.TempDir()
	dead, live := open(t, root), open(t, root)
	require.NoError(t, dead.lock.Close())
	require.NoError(t, open(t, root).Close(true))
	require.NoDirExists(t, dead.Tables())
	require.DirExists(t, live.Tables())
	require.NoError(t, dead.Close(true))
	require.NoError(t, live.Close(true))
}

func TestACeilingWhoseSyncFailedCoversNothing(t *testing.T) {
	f := open(t, t.TempDir())
	require.NoError(t, f.file.Close())
	var err error
	f.file, err = os.OpenFile(os.DevNull, os.O_WRONLY, 0) // it takes writes, and refuses syncs
	require.NoError(t, err)
	for range 2 {
		require.ErrorContains(t, f.Cover(1<<40), "sync")
	}
	require.NoError(t, f.Close(true))
}

func TestAFolderThatIsClearedIsMadeAgainWithItsProofOfDeath(t *testing.T) {
	root := t.TempDir()
	f := open(t, root)
	const used = hlc.Timestamp(1 << 40)
	require.NoError(t, f.Cover(used))
	require.NoError(t, os.RemoveAll(root))
	require.NoError(t, f.Mend())
	require.DirExists(t, f.Tables())

	other := open(t, root)
	_, dead := other.Dead(f.holder)
	require.False(t, dead)
	require.NoError(t, f.Close(false))
	ceiling, dead := other.Dead(f.holder)
	require.True(t, dead)
	require.Equal(t, used.Add(reach), ceiling)
	require.NoError(t, other.Close(true))
}
