package local

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/oklog/ulid/v2"
)

// ScratchFile returns an empty file on the disk of a cache directory. The system frees it when it is closed, or when
// the process ends in any way, so nothing is left to clear away.
func ScratchFile(root string) (file *os.File, err error) {
	err = os.MkdirAll(root, 0o700)
	if err == nil {
		file, err = createFleeting(filepath.Join(root, "scratch-"+ulid.Make().String()))
	}
	if err != nil {
		return nil, fmt.Errorf("%w %s: %w", ErrDisk, root, err)
	}
	return file, nil
}
