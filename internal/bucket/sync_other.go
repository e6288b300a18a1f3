//go:build !linux

package bucket

import "os"

func syncData(file *os.File) error { return file.Sync() }
