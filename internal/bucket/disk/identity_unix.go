//go:build unix

package disk

import (
	"fmt"
	"syscall"
)

// Identity is the folder's inode, which is the same wherever the folder is mounted, and differs in a copy.
func (r osRoot) Identity() (string, error) {
	info, err := r.Stat(".")
	if err != nil {
		return "", err
	}
	return fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino), nil
}
