package dir

import (
	"errors"
	"os"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/pack"
)

// StageContest leaves key as a sealer and a packer do when both are paused: the one has claimed it and found
// the pack empty, and the other has then written its slot. Each function that it returns resumes one of them.
func (d *Driver) StageContest(key string, slot, seal []byte) (sealer func() error, packer func() (bucket.Object, error), err error) {
	if err := d.claim(key); err != nil {
		return nil, nil, err
	}
	name, n, _ := pack.Of(key)
	p, err := loadPack(d.root, name, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return nil, nil, err
	}
	sealer = func() error {
		err := d.withDraft(seal, func(draft string) error { return d.link(draft, key) })
		return errors.Join(err, d.root.Remove(claimOf(key)))
	}
	packer = func() (bucket.Object, error) { return d.settle(key, slot) }
	return sealer, packer, errors.Join(p.Write(n, slot), p.file.Close())
}
