//go:build !unix

package ledger

import (
	"io/fs"
	"os"
)

// copyOwner has nothing to do where a file takes its permissions from its folder.
func copyOwner(*os.File, fs.FileInfo) error { return nil }
