package bucket

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
)

// An object whose name is a number of twelve digits is a file, or lies in the pack that is named by the first nine.
// The folder's lock is held wherever one is made, and wherever a pack changes, but across no sync.
const (
	// PackSuffix ends the name of a pack. It is no object, and means nothing to another driver.
	PackSuffix   = ".pack"
	numberDigits = 12
	// The numbers below firstPacked are always files, so a short log needs no lock.
	firstPacked = 32
)

// packOf returns the pack that may hold key, and its place there.
func packOf(key string) (name string, n int, ok bool) {
	base := path.Base(key)
	number, err := strconv.ParseUint(base, 10, 64)
	if len(base) != numberDigits || err != nil || number < firstPacked {
		return "", 0, false
	}
	return key[:len(key)-3] + PackSuffix, int(number % packObjects), true
}

var isPack = regexp.MustCompile(`^\d{9}\` + PackSuffix + `$`).MatchString

// readPacked returns fs.ErrNotExist if no pack has key. With sync set, what it returns is durable but for the pack's name.
func (d *Directory) readPacked(key string, sync bool) (Object, error) {
	name, n, ok := packOf(key)
	if !ok {
		return Object{}, fs.ErrNotExist
	}
	p, err := openPack(d.root.Open(name))
	if err != nil {
		return Object{}, err
	}
	body, err := p.read(n)
	if err != nil {
		return Object{}, errors.Join(err, p.file.Close())
	}
	info, err := p.file.Stat()
	if err != nil {
		return Object{}, errors.Join(err, p.file.Close())
	}
	object := Object{body, contentVersion(body), info.ModTime()}
	if sync {
		return object, syncAndClose(p.file, nil)
	}
	return object, p.file.Close()
}

// vacant turns the error of a look for an object into that of a condition that it be absent.
func vacant(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		return ErrCondition
	}
	return err
}

// putPacked is put-if-absent.
func (d *Directory) putPacked(ctx context.Context, key string, body []byte) (err error) {
	name, n, _ := packOf(key)
	var p *pack
	err = d.locked(ctx, path.Dir(key), func(folder *os.Root) error {
		_, err := folder.Lstat(path.Base(key))
		if err := vacant(err); err != nil {
			return err
		}
		if p, err = openPack(folder.OpenFile(path.Base(name), os.O_RDWR|os.O_CREATE, fileMode)); err != nil {
			return err
		}
		_, err = p.read(n)
		if err := vacant(err); err != nil {
			return err
		}
		return p.write(n, body)
	})
	if p == nil {
		return err
	}
	if err == nil {
		// A second sync may succeed with the data lost, so a read-back must not find it.
		if err = p.sync(func() error { return syncAndClose(d.root.Open(path.Dir(key))) }); err != nil {
			err = errors.Join(err, p.erase(n))
		}
	}
	return errors.Join(err, p.file.Close())
}

// link gives a draft the name of an object that is absent.
func (d *Directory) link(ctx context.Context, draft, key string) error {
	link := func(*os.Root) error {
		_, err := d.readPacked(key, false)
		if err = vacant(err); err == nil {
			err = d.root.Link(draft, key)
		}
		if errors.Is(err, fs.ErrExist) {
			return ErrCondition
		}
		return err
	}
	if _, _, ok := packOf(key); !ok {
		return link(nil)
	}
	return d.locked(ctx, path.Dir(key), link)
}

// deleteNumbered also removes a pack with its last object.
func (d *Directory) deleteNumbered(ctx context.Context, key string) error {
	name, n, _ := packOf(key)
	return d.locked(ctx, path.Dir(key), func(folder *os.Root) error {
		p, err := openPack(folder.OpenFile(path.Base(name), os.O_RDWR, 0))
		if err == nil {
			if err = p.erase(n); err == nil && p.empty() {
				err = folder.Remove(path.Base(name))
			}
			err = errors.Join(err, p.file.Close())
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return folder.Remove(path.Base(key))
	})
}

// listPacked returns the objects of a pack that are above after.
func (d *Directory) listPacked(name, after string) (entries []Entry, err error) {
	stem := strings.TrimSuffix(name, PackSuffix)
	if stem+"999" <= after {
		return nil, nil
	}
	p, err := openPack(d.root.Open(name))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, p.file.Close()) }()
	info, err := p.file.Stat()
	if err != nil {
		return nil, err
	}
	for n := range packObjects {
		if start, _ := p.extent(n); start == 0 {
			continue
		}
		if key := fmt.Sprintf("%s%03d", stem, n); key > after {
			if body, err := p.read(n); err == nil {
				entries = append(entries, Entry{key, int64(len(body)), info.ModTime()})
			} else if !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
	}
	return entries, nil
}
