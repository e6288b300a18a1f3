package dir

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/pack"
)

type packFile struct {
	*pack.Pack
	file *os.File
}

func openPack(file *os.File, err error) (*packFile, error) {
	if err != nil {
		return nil, err
	}
	p, err := pack.Load(file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &packFile{p, file}, nil
}

// readPacked returns fs.ErrNotExist if no pack has key. What it returns is durable but for its name.
func (d *Driver) readPacked(key string) (bucket.Object, error) {
	name, n, ok := pack.Of(key)
	if !ok {
		return bucket.Object{}, fs.ErrNotExist
	}
	p, err := openPack(d.root.Open(name))
	if err != nil {
		return bucket.Object{}, err
	}
	body, err := p.Read(n)
	if err != nil {
		return bucket.Object{}, errors.Join(err, p.file.Close())
	}
	info, err := p.file.Stat()
	syncErr := d.noteIfFailed(path.Dir(key), d.disk.syncIfAble(p.file))
	if err = errors.Join(err, syncErr, p.file.Close()); err != nil {
		return bucket.Object{}, err
	}
	if err := uncontested(d.root, key); errors.Is(err, errContested) {
		return d.settle(key, body)
	} else if err != nil {
		return bucket.Object{}, err
	}
	return bucket.Object{Body: body, Version: bucket.VersionOf(body), Modified: info.ModTime()}, nil
}

// vacant turns the error of a look for an object into that of a condition that it be absent.
func vacant(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		return bucket.ErrCondition
	}
	return err
}

// putPacked is put-if-absent.
func (d *Driver) putPacked(ctx context.Context, key string, body []byte) (err error) {
	name, n, _ := pack.Of(key)
	var p *packFile
	err = d.locked(ctx, path.Dir(key), func(folder *os.Root) error {
		_, err := folder.Lstat(path.Base(key))
		if err := vacant(err); err != nil {
			return err
		}
		if p, err = openPack(folder.OpenFile(path.Base(name), os.O_RDWR|os.O_CREATE, fileMode)); err != nil {
			return err
		}
		_, err = p.Read(n)
		if err := vacant(err); err != nil {
			return err
		}
		if err := p.Write(n, body); err != nil {
			return err
		}
		return uncontested(folder, path.Base(key))
	})
	if p == nil {
		return err
	}
	if err == nil {
		err = d.syncPack(path.Dir(key), p)
	} else if errors.Is(err, errContested) {
		err = d.contend(key, body)
	}
	return errors.Join(err, p.file.Close())
}

// syncPack makes what has been written durable, and the pack's name too unless someone is known to have.
func (d *Driver) syncPack(folder string, p *packFile) error {
	if err := d.noteIfFailed(folder, unsynced(d.disk.syncData(p.file))); err != nil || p.Marked() {
		return err
	}
	if err := d.syncFolder(folder); err != nil {
		return err
	}
	return p.Mark()
}

// contend settles a packed body that is contested, and returns ErrCondition if it has lost.
func (d *Driver) contend(key string, body []byte) error {
	var winner bucket.Object
	err := d.changeFolder(path.Dir(key), func() (err error) {
		winner, err = d.settle(key, body)
		return err
	})
	if err == nil && !bytes.Equal(winner.Body, body) {
		return bucket.ErrCondition
	}
	return err
}

// deletePacked also removes a pack with its last object. It returns fs.ErrNotExist if there is no pack.
func (d *Driver) deletePacked(ctx context.Context, key string) error {
	name, n, _ := pack.Of(key)
	p, err := openPack(d.root.OpenFile(name, os.O_RDWR, 0))
	if err != nil {
		return err
	}
	if err := errors.Join(p.Erase(n), p.file.Close()); err != nil {
		return err
	}
	if empty, err := d.emptyPack(name); !empty {
		return err
	}
	return d.locked(ctx, path.Dir(key), func(*os.Root) error {
		if empty, err := d.emptyPack(name); !empty {
			return err
		}
		return d.root.Remove(name)
	})
}

func (d *Driver) emptyPack(name string) (bool, error) {
	p, err := openPack(d.root.Open(name))
	if err != nil {
		return false, err
	}
	return p.Empty(), p.file.Close()
}

// listPacked returns the objects of a pack that are above after. One that is contested has no size yet: a collector
// tells a seal by its size, and would delete one that went on to win the place of a listed slot.
func (d *Driver) listPacked(name, after string) (entries []bucket.Entry, err error) {
	stem := strings.TrimSuffix(name, pack.Suffix)
	if stem+"999" <= after {
		return nil, nil
	}
	folder, err := d.root.OpenRoot(path.Dir(name))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, folder.Close()) }()
	p, err := openPack(folder.Open(path.Base(name)))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, p.file.Close()) }()
	info, err := p.file.Stat()
	if err != nil {
		return nil, err
	}
	for n := range pack.Places {
		if !p.Indexed(n) {
			continue
		}
		key := pack.Key(name, n)
		if key <= after {
			continue
		}
		body, err := p.Read(n)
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
