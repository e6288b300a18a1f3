package dir

import (
	"errors"
	"io/fs"
	"os"
	"path"

	"github.com/picketdb/picket/internal/bucket"
)

// A seal is a file, and the slot that races with it may go into a pack. No lock decides between
// the two, since a writer that was paused while it held one would keep its successor out.
//
// The file's maker leaves a claim, and then looks in the pack. The packer writes, and then looks for
// a claim. So at least one sees the other. Whoever sees both tries to make the packed body the file,
// and the first file stands. A claim is removed only once there is a file.

var errContested = errors.New("a packed object is contested")

func claimOf(key string) string { return path.Join(path.Dir(key), "."+path.Base(key)+".claim") }

// uncontested is called once key has been seen in a pack. If it returns nil, no file will ever say otherwise.
func uncontested(root *os.Root, key string) error {
	for _, name := range []string{claimOf(key), key} { // in this order, since the claim goes after the file comes
		if _, err := root.Lstat(name); err == nil {
			return errContested
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// settle makes a packed body the file, unless there is one, and returns the file.
func (d *Driver) settle(key string, body []byte) (bucket.Object, error) {
	if file, err := d.readFile(key); !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	err := d.withDraft(body, func(draft string) error { return d.link(draft, key) })
	if err != nil && !errors.Is(err, bucket.ErrCondition) {
		return bucket.Object{}, err
	}
	return d.readFile(key)
}

// linkUnlessPacked is link for a name that a pack may hold.
func (d *Driver) linkUnlessPacked(draft, key string) error {
	if err := d.root.WriteFile(claimOf(key), nil, fileMode); err != nil {
		return err
	}
	_, err := d.readPacked(key)
	if err = vacant(err); err == nil {
		err = d.link(draft, key)
	}
	if err != nil && !errors.Is(err, bucket.ErrCondition) {
		return err
	}
	if removeErr := d.root.Remove(claimOf(key)); removeErr != nil && !errors.Is(removeErr, fs.ErrNotExist) {
		return removeErr
	}
	return err
}
