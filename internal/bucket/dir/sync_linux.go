package dir

import (
	"os"
	"syscall"
)

// syncData leaves out the file's times.
func syncData(file *os.File) error {
	return os.NewSyscallError("fdatasync", syscall.Fdatasync(int(file.Fd())))
}
