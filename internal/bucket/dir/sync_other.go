//go:build !linux

package dir

import "os"

func syncData(file *os.File) error { return file.Sync() }
