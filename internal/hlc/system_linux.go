package hlc

import "golang.org/x/sys/unix"

const suspendProofClock = unix.CLOCK_BOOTTIME
