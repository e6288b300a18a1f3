package dir

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/disk"
	"github.com/picketdb/picket/internal/bucket/pack"
)

// An openPack is a pack with the file that it was loaded from.
//
// The folder's lock is held to add to a pack or to remove one, and is released before the sync. Readers
// take no lock, since an object's sum tells them whether it is whole.
type openPack struct {
	*pack.Pack
	file disk.File
}

func loadPack(tree disk.Tree, name string, flag int) (openPack, error) {
	file, err := tree.OpenFile(name, flag, fileMode)
	if err != nil {
		return openPack{}, err
	}
	p, err := pack.Load(file)
	if err != nil {
		return openPack{}, errors.Join(err, file.Close())
	}
	return openPack{p, file}, nil
}

// readPacked returns fs.ErrNotExist if no pack has key. What it returns is durable but for its name.
func (d *Driver) readPacked(key string) (bucket.Object, error) {
	name, place, ok := pack.Of(key)
	if !ok {
		return bucket.Object{}, fs.ErrNotExist
	}
	p, err := loadPack(d.root, name, os.O_RDONLY)
	if err != nil {
		return bucket.Object{}, err
	}
	body, err := p.Read(place)
	if err != nil {
		return bucket.Object{}, errors.Join(err, p.file.Close())
	}
	info, err := p.file.Stat()
	// Unlike a file's, a packed body is visible before it is synced, and its writer may have died in between.
	syncErr := d.notes.record(path.Dir(key), syncIfAble(p.file))
	if err := errors.Join(err, syncErr, p.file.Close()); err != nil {
		return bucket.Object{}, err
	}
	if err := uncontested(d.root, key); errors.Is(err, errContested) {
		return d.settle(key, body)
	} else if err != nil {
		return bucket.Object{}, err
	}
	return newObject(body, info), nil
}

// requireAbsent turns the error of a look for an object into that of the condition that there be none.
func requireAbsent(lookErr error) error {
	if lookErr == nil {
		return bucket.ErrCondition
	}
	return unlessMissing(lookErr)
}

// putPacked adds an object to its pack, unless a file or the pack has the key.
func (d *Driver) putPacked(ctx context.Context, key string, body []byte) error {
	name, place, _ := pack.Of(key)
	var p openPack // stays open beyond the lock, for the sync
	err := d.locks.with(ctx, path.Dir(key), func(folder disk.Root) error {
		_, err := folder.Lstat(path.Base(key))
		if err := requireAbsent(err); err != nil {
			return err
		}
		p, err = loadPack(folder, path.Base(name), os.O_RDWR|os.O_CREATE)
		if err != nil {
			return err
		}
		_, err = p.Read(place)
		if err := requireAbsent(err); err != nil {
			return err
		}
		if err := p.Write(place, body); err != nil {
			return err
		}
		return uncontested(folder, path.Base(key))
	})
	if p.file == nil {
		return err
	}
	if err == nil {
		err = d.syncPack(path.Dir(key), p)
	} else if errors.Is(err, errContested) {
		err = d.contend(key, body)
	}
	return errors.Join(err, p.file.Close())
}

// syncPack makes what has been written durable, and the pack's name too unless its mark says that somebody has.
// Without either sync, a power cut takes an acknowledged commit (TestWhatIsAcknowledgedOutlastsAPowerCut).
func (d *Driver) syncPack(folder string, p openPack) error {
	if err := d.notes.record(folder, unsynced(p.file.SyncData())); err != nil {
		return err
	}
	if p.Marked() {
		return nil
	}
	if err := d.syncFolder(folder); err != nil {
		return err
	}
	return p.Mark()
}

// deletePacked also removes a pack with its last object. It returns fs.ErrNotExist if there is no pack.
func (d *Driver) deletePacked(ctx context.Context, folder disk.Root, key string) error {
	name, place, _ := pack.Of(key)
	p, err := loadPack(folder, path.Base(name), os.O_RDWR)
	if err != nil {
		return err
	}
	err = p.Erase(place)
	// The first look takes no lock, so most deletes hold up no commit. The second
	// does, or the pack could be removed with an object that has just been added.
	empty := p.Empty()
	if err := errors.Join(err, p.file.Close()); err != nil || !empty {
		return err
	}
	return d.locks.with(ctx, path.Dir(key), func(disk.Root) error {
		if empty, err := d.isEmptyPack(name); !empty {
			return err
		}
		return d.root.Remove(name)
	})
}

func (d *Driver) isEmptyPack(name string) (bool, error) {
	p, err := loadPack(d.root, name, os.O_RDONLY)
	if err != nil {
		return false, err
	}
	return p.Empty(), p.file.Close()
}

// listPacked returns the objects of a pack that are above after.
//
// One that is contested is listed with no size. A collector tells a slot from a seal by its size, and would delete
// a seal that went on to win the key of a listed slot (TestTrapNoCollectorTakesASealForThePackedSlotThatLostToIt).
func (d *Driver) listPacked(name, after string) (entries []bucket.Entry, err error) {
	if pack.Key(name, pack.Places-1) <= after {
		return nil, nil
	}
	folder, err := d.root.OpenRoot(path.Dir(name))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, folder.Close()) }()
	p, err := loadPack(folder, path.Base(name), os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, p.file.Close()) }()
	info, err := p.file.Stat()
	if err != nil {
		return nil, err
	}
	for place := range pack.Places {
		if !p.Indexed(place) {
			continue
		}
		key := pack.Key(name, place)
		if key <= after {
			continue
		}
		body, err := p.Read(place)
		if err == nil {
			err = uncontested(folder, path.Base(key))
		}
		switch {
		case err == nil:
			entries = append(entries, bucket.Entry{Key: key, Size: int64(len(body)), Modified: info.ModTime()})
		case errors.Is(err, errContested):
			entries = append(entries, bucket.Entry{Key: key, Modified: info.ModTime()})
		case !errors.Is(err, fs.ErrNotExist):
			return nil, err
		}
	}
	return entries, nil
}
