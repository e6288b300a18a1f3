//go:build unix

package ledger

import (
	"io/fs"
	"os"
	"syscall"
)

func copyOwner(to *os.File, from fs.FileInfo) error {
	owner := from.Sys().(*syscall.Stat_t)
	if int(owner.Uid) == os.Geteuid() {
		// The group may be one that only root can give a file to.
		return nil
	}
	return to.Chown(int(owner.Uid), int(owner.Gid))
}
