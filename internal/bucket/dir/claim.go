package dir

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/disk"
)

// A successor fences the old writer by putting a seal, which is a file, at the key of the log's next slot. The old
// writer may be putting that slot into a pack at the same moment. Only one of them may succeed, or a commit
// is acknowledged that the successor never replays. No lock can decide it, since an old writer that was paused
// while it held one would keep its successor out (TestAPackerThatIsPausedWithTheLockKeepsNoSealOut).
//
// So each first shows itself, and then looks for the other:
//
//	the file's maker   leaves a claim    looks in the pack                 links its file, and removes the claim
//	the packer         writes its body   looks for a claim, then a file
//
// At least one sees the other. Whoever finds both a packed body and a claim, a reader included, cannot tell whether
// the claimant saw the body. It settles the matter by trying to make the packed body the file, and the first file
// stands (TestASealerThatIsPausedLosesToASlotThatAnyoneHasBeenToldOf). A claim is removed only once there is a
// file, so a key that is contested stays so.

var errContested = errors.New("a packed object is contested")

func claimOf(key string) string { return path.Join(path.Dir(key), "."+path.Base(key)+".claim") }

// claim leaves an empty file. That is not synced, since a power cut also ends the claimant.
func (d *Driver) claim(key string) error {
	file, err := d.root.OpenFile(claimOf(key), os.O_WRONLY|os.O_CREATE, fileMode)
	if err != nil {
		return err
	}
	return file.Close()
}

// uncontested is called once key has been seen in a pack. If it returns nil, no file will ever say otherwise.
func uncontested(root disk.Root, key string) error {
	// The claim goes after the file comes. In the other order, both could happen between the two looks.
	for _, name := range []string{claimOf(key), key} {
		if _, err := root.Lstat(name); err == nil {
			return errContested
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// settle makes a packed body the file, unless there is one, and returns the file. The caller syncs its name.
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

// contend is for a packer that has found its body contested. It returns bucket.ErrCondition if that has lost.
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

// linkUnlessPacked is link for a key that a pack may hold.
func (d *Driver) linkUnlessPacked(draft, key string) error {
	if err := d.claim(key); err != nil {
		return err
	}
	// If this finds a body it also finds the claim, and settles. So there is a file, whichever way the condition fails.
	_, err := d.readPacked(key)
	err = requireAbsent(err)
	if err == nil {
		err = d.link(draft, key)
	}
	if err != nil && !errors.Is(err, bucket.ErrCondition) {
		return err // there may be no file, so the claim stays
	}
	if err := unlessMissing(d.root.Remove(claimOf(key))); err != nil {
		return err
	}
	return err
}
