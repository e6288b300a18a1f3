//go:build unix

package dir

import (
	"fmt"
	"syscall"
)

// Place implements bucket.Driver. An inode is the same wherever the directory is mounted, and differs in a copy.
func (d *Driver) Place() (string, error) {
	info, err := d.root.Stat(".")
	if err != nil {
		return "", err
	}
	return fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino), nil
}
