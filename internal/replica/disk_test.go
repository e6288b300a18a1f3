package replica

import (
	"bytes"
	"flag"
	"log/slog"
	"os"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/storage/wal"
)

var first, second = wal.ViewID{Epoch: 1, Number: 2}, wal.ViewID{Epoch: 2, Number: 1}

func batch(last hlc.Timestamp) Batch { return Batch{last - 1, last, []byte{'r', byte(last)}} }

func TestAShareTakesOnlyWhatContinuesItsView(t *testing.T) {
	var s share
	require.NoError(t, s.take(share{view: first, stored: 3, batches: tail{batch(4), batch(5)}}))
	require.NoError(t, s.take(share{view: first, batches: tail{batch(4), batch(5), batch(6)}}), "a late copy")
	require.ErrorIs(t, s.take(share{view: first, batches: tail{batch(8)}}), errGap)
	require.Equal(t, tail{batch(4), batch(5), batch(6)}, s.batches)
	require.NoError(t, s.take(share{view: first, stored: 7, batches: tail{batch(8)}}), "the bucket fills the gap")

	require.NoError(t, s.take(share{view: first, sealed: true}))
	require.ErrorIs(t, s.take(share{view: first, batches: tail{batch(9)}}), errSealed)
	require.Equal(t, tail{batch(8)}, s.batches)

	require.NoError(t, s.take(share{view: second, stored: 20}))
	require.ErrorContains(t, s.take(share{view: first, batches: tail{batch(21)}}), "view 2.1 has followed 1.2")
	require.Error(t, s.take(share{view: first, sealed: true}), "it has forgotten that tail, and must not say that there is none")
	require.Equal(t, share{view: second, stored: 20}, s)
}

func open(t testing.TB, fs vfs.FS) *disk {
	d, err := openDisk(Folder{fs, "/a/b"}, true, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return d
}

func write(t testing.TB, d *disk, cell uint64, change share) {
	_, err := d.write(cell, change)
	require.NoError(t, err)
	require.NoError(t, d.sync())
}

// sample returns a file with three frames of its own, and where the last starts and ends.
func sample(t testing.TB) (data []byte, start, end int) {
	d := open(t, vfs.NewMem())
	write(t, d, 1, share{view: first, batches: tail{batch(1)}})
	write(t, d, 2, share{view: second, sealed: true})
	start = int(d.file.end)
	write(t, d, 1, share{view: first, batches: tail{batch(2)}})
	data, err := readFile(d.FS, "/a/b/tail")
	require.NoError(t, err)
	return data[:d.file.end+40], start, int(d.file.end)
}

func TestATornLastFrameIsDroppedAndDamageBeforeItIsReported(t *testing.T) {
	data, start, end := sample(t)
	for at := range data {
		flipped := bytes.Clone(data)
		flipped[at] ^= 0x10
		_, shares, err := decodeShares(flipped)
		switch {
		case at < start:
			require.ErrorIs(t, err, codec.ErrDamaged, at)
			continue
		case at < end:
			require.Equal(t, tail{batch(1)}, shares[1].batches, at)
			_, shares, err = decodeShares(data[:at])
			require.Equal(t, tail{batch(1)}, shares[1].batches, at)
		default:
			require.Equal(t, tail{batch(1), batch(2)}, shares[1].batches, at)
		}
		require.NoError(t, err)
		require.True(t, shares[2].sealed)
	}
}

func TestTrapADamagedFileComesBackAsAnotherDisk(t *testing.T) {
	fs := vfs.NewCrashableMem()
	d := open(t, fs)
	write(t, d, 1, share{view: first, batches: tail{batch(1)}})
	_, err := openDisk(d.Folder, true, d.logger)
	require.ErrorContains(t, err, "a node of the same name")

	fs = fs.CrashClone(vfs.CrashCloneCfg{})
	again := open(t, fs)
	require.Equal(t, d.id, again.id)
	require.Equal(t, d.shares, again.shares)

	_, err = again.file.handle.WriteAt([]byte("rot"), int64(headerSize+frameHeaderSize))
	require.NoError(t, err)
	require.NoError(t, again.close())
	require.NotEqual(t, d.id, open(t, fs).id)
	_, err = fs.Stat("/a/b/tail.damaged")
	require.NoError(t, err)
}

func TestTheFileStaysSmallWhileTheBucketFollows(t *testing.T) {
	d, records := open(t, vfs.NewMem()), make([]byte, 1<<20)
	for last := hlc.Timestamp(1); last < 50; last++ {
		write(t, d, 1, share{view: first, stored: max(0, last-2), batches: tail{{last - 1, last, records}}})
		require.Less(t, d.file.size, int64(rewriteBytes+6<<20))
	}
	require.NoError(t, d.close())
	require.Equal(t, d.shares, open(t, d.FS).shares)
}

var remake = flag.Bool("remake-fixture", false, "write testdata/format1.tail again; never once that format is released")

func TestAFileOfFormat1Opens(t *testing.T) {
	const fixture = "testdata/format1.tail"
	if data, _, _ := sample(t); *remake {
		require.NoError(t, os.WriteFile(fixture, data, 0o600))
	}
	data, err := os.ReadFile(fixture)
	require.NoError(t, err)
	_, shares, err := decodeShares(data)
	require.NoError(t, err)
	require.Equal(t, map[uint64]*share{1: {view: first, batches: tail{batch(1), batch(2)}}, 2: {view: second, sealed: true}}, shares)
}

func FuzzFile(f *testing.F) {
	data, _, _ := sample(f)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, _, err := decodeShares(data); err != nil {
			require.True(t, codec.IsUnreadable(err), err)
		}
		d := codec.NewDecoder(data)
		var s, again share
		if _, change := decodeShare(d); d.Err() == nil && s.take(change) == nil {
			require.NoError(t, again.take(s), "what a replica holds, it can load")
		}
	})
}

func TestAQuorumThatCannotKeepThePromiseIsRefused(t *testing.T) {
	for q, want := range map[Quorum]string{
		{3, 1}: "the loss of one disk", {3, 4}: "no more than", {1, 2}: "no more than", {3, -1}: "at least 2", {10, 0}: "from 1 to 9", {-1, 0}: "from 1 to 9",
	} {
		require.ErrorContains(t, q.Validate(), want)
	}
	for _, q := range []Quorum{{}, {1, 1}, {2, 0}, {3, 0}, {3, 3}, {5, 2}} {
		require.NoError(t, q.Validate())
	}
}
