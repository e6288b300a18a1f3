package disk

import (
	"os"
	"syscall"
)

func (f osFile) SyncData() error {
	return os.NewSyscallError("fdatasync", syscall.Fdatasync(int(f.Fd())))
}

// nonblocking has no effect on a file. Without it, package os makes four system calls to set it and take it back.
const nonblocking = syscall.O_NONBLOCK
