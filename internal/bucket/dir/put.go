package dir

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/disk"
	"github.com/picketdb/picket/internal/bucket/pack"
)

const (
	draftFolder = ".drafts"
	// A draft this old was left by a crash. If its writer is alive after all, removing it only fails that Put.
	draftLifetime = time.Hour
	// An object of more than pieceBytes that no commit waits for is synced in pieces, and one such object at a time.
	pieceBytes = 512 << 10
)

// Put implements bucket.Bucket.
func (d *Driver) Put(ctx context.Context, key string, body []byte, cond bucket.Condition) (bucket.Version, error) {
	if err := ctx.Err(); err != nil {
		return bucket.Absent, err
	}
	err := d.put(ctx, key, body, cond)
	if err == nil && d.mayHaveNote(path.Dir(key), cond) {
		// The body may have gone into a pack whose name an earlier, failed sync has
		// dropped (TestASlotIsDurableInAPackWhoseNameWasDropped).
		_, err = d.mend(ctx, path.Dir(key))
	}
	if err != nil {
		return bucket.Absent, d.explain(err, bucket.Final(err))
	}
	return bucket.VersionOf(body), nil
}

// mayHaveNote spares a commit the walk down to its folder, which takes a dozen system calls. It goes by path, as the folder's lock does.
func (d *Driver) mayHaveNote(folder string, cond bucket.Condition) bool {
	if _, unwritten := d.notes.unwritten.Load(folder); unwritten || cond != bucket.Passing {
		return true
	}
	_, err := d.files.Stat(filepath.Join(d.path, folder, noteName))
	return !errors.Is(err, fs.ErrNotExist)
}

// put syncs the body, then names it, and then syncs the name. If the name came first,
// a reader could see half an object, and so could anyone after a power cut.
func (d *Driver) put(ctx context.Context, key string, body []byte, cond bucket.Condition) error {
	if err := d.makeDraftFolder(); err != nil {
		return err
	}
	if err := d.makeFolder(ctx, path.Dir(key)); err != nil {
		return err
	}
	if err := d.removeOldDraftsOnce(); err != nil {
		return err
	}
	_, _, packable := pack.Of(key)
	if packable && cond == bucket.Passing && len(body) <= pack.MaxBody {
		return d.putPacked(ctx, key, body)
	}
	withDraft := d.withDraft
	if cond != bucket.Passing && len(body) > pieceBytes {
		if err := d.bulk.Acquire(ctx, 1); err != nil {
			return err
		}
		defer d.bulk.Release(1)
		withDraft = d.withDraftInPieces
	}
	version, guarded := cond.Requires()
	return withDraft(body, func(draft string) error {
		return d.changeFolder(path.Dir(key), func() error {
			switch {
			case !guarded:
				return d.root.Rename(draft, key)
			case version != bucket.Absent:
				return d.replace(ctx, topFolder, draft, key, version)
			case packable:
				return d.linkUnlessPacked(draft, key)
			}
			return d.link(draft, key)
		})
	})
}

// withDraft calls place with the name of a synced file that holds body, and removes that name afterwards.
func (d *Driver) withDraft(body []byte, place func(draft string) error) error {
	return d.withDraftOf([][]byte{body}, place)
}

// withDraftInPieces is for a table. A commit's sync waits for all that the disk has been given before it, so it should be given little at a time.
func (d *Driver) withDraftInPieces(body []byte, place func(draft string) error) error {
	return d.withDraftOf(slices.Collect(slices.Chunk(body, pieceBytes)), place)
}

func (d *Driver) withDraftOf(pieces [][]byte, place func(draft string) error) error {
	if err := d.makeDraftFolder(); err != nil {
		return err
	}
	draft := path.Join(draftFolder, rand.Text())
	err := d.writeDraft(draft, pieces)
	if err == nil {
		err = place(draft)
	}
	removeErr := unlessMissing(d.root.Remove(draft)) // a rename has taken it already
	if err != nil {
		return err
	}
	return removeErr
}

// writeDraft leaves no note if its sync fails, since nobody else will ever see the draft.
func (d *Driver) writeDraft(name string, pieces [][]byte) error {
	file, err := d.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	for i := 0; i < len(pieces) && err == nil; i++ {
		_, err = file.Write(pieces[i])
		if err == nil {
			err = unsynced(file.Sync())
		}
	}
	return errors.Join(err, file.Close())
}

// link gives a draft a name that no file has. The kernel picks one of those who race for it, so it takes no lock.
func (d *Driver) link(draft, key string) error {
	err := d.root.Link(draft, key)
	if errors.Is(err, fs.ErrExist) {
		return bucket.ErrCondition
	}
	return err
}

// replace renames a draft over key if that has the given version. It holds the lock of lockFolder from
// the comparison to the rename, or two writers could both find the version, and both succeed.
func (d *Driver) replace(ctx context.Context, lockFolder, draft, key string, version bucket.Version) error {
	return d.locks.with(ctx, lockFolder, func(disk.Root) error {
		current, err := d.read(key)
		if unlessMissing(err) != nil {
			return err
		}
		if current.Version != version {
			return bucket.ErrCondition
		}
		return d.root.Rename(draft, key)
	})
}

// makeFolder makes a folder's name durable, and those above it. It syncs also
// where the folder exists, since whoever made it may have died before their sync.
func (d *Driver) makeFolder(ctx context.Context, folder string) error {
	if _, known := d.made.Load(folder); known || folder == topFolder {
		return nil
	}
	parent := path.Dir(folder)
	if err := d.makeFolder(ctx, parent); err != nil {
		return err
	}
	if err := d.changeFolder(parent, func() error { return d.mkdir(folder) }); err != nil {
		return err
	}
	if _, err := d.mend(ctx, parent); err != nil {
		return err
	}
	d.made.Store(folder, struct{}{})
	return nil
}

// makeDraftFolder syncs nothing, since no draft is needed after a crash. It makes the folder
// only once, so that a writer whose directory has been emptied fails, and starts no new store there.
func (d *Driver) makeDraftFolder() error {
	if _, known := d.made.Load(draftFolder); known {
		return nil
	}
	if err := d.mkdir(draftFolder); err != nil {
		return err
	}
	d.made.Store(draftFolder, struct{}{})
	return nil
}

func (d *Driver) mkdir(folder string) error {
	if err := d.root.Mkdir(folder, folderMode); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// removeOldDraftsOnce is left to the first Put, so that a process which only reads changes nothing. Other Puts do not wait for it.
func (d *Driver) removeOldDraftsOnce() error {
	tidied := d.tidied.Swap(true)
	if tidied {
		return nil
	}
	drafts, err := d.root.ReadDir(draftFolder)
	if err != nil {
		return err
	}
	for _, draft := range drafts {
		info, err := draft.Info()
		if err == nil && time.Since(info.ModTime()) > draftLifetime {
			err = d.root.Remove(path.Join(draftFolder, draft.Name()))
		}
		if unlessMissing(err) != nil {
			return err
		}
	}
	return nil
}
