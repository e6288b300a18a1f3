// Package simdisk is a disk in memory, on which tests run the real directory driver.
//
// It keeps apart what processes see, which is the page cache, and what is stored. A sync stores a
// file's writes or a folder's changes, and nothing else does. It promises as little as POSIX:
//
//   - A power cut keeps any part of what was not synced: each sector of a file by itself, and each entry of a folder.
//   - Syncing a file does not store its name. The two halves of a rename are separate entries.
//   - A sync that fails drops what it was to store. That stays in sight until the power is cut, and no later
//     sync stores it. The failure is reported once to each handle that was open, and to no later one.
//
// It does no I/O and draws no random numbers of its own, so the same calls give the same results.
package simdisk

import (
	"errors"
	"math/rand/v2"
	"sync"
	"time"
)

// ErrKilled is the failure of every call by a process that has been killed, or has lost its power.
var ErrKilled = errors.New("the process has been killed")

// A Disk is one machine's file system. It starts with the folder "/" alone.
type Disk struct {
	// Skew is how far its clock is ahead of package time's. It is set before the first Start.
	Skew time.Duration

	mu     sync.Mutex // guards the processes, handles and inodes too
	top    *inode
	inodes uint64 // how many have been made
	cuts   int    // how often the power has been cut
}

func (d *Disk) now() time.Time { return time.Now().Add(d.Skew) }

// New returns an empty disk.
func New() *Disk {
	d := new(Disk)
	d.top = d.newFolder()
	return d
}

// A Kind is a class of operation that changes or syncs something.
type Kind string

// The kinds of operation.
const (
	Create Kind = "create" // an open that would make a missing file
	Write  Kind = "write"
	Sync   Kind = "sync" // of a file or a folder
	Mkdir  Kind = "mkdir"
	Link   Kind = "link"
	Rename Kind = "rename"
	Remove Kind = "remove"
	Lock   Kind = "lock" // each attempt
)

// An Op is an operation that is about to happen.
type Op struct {
	Kind Kind
	// Path is absolute. It is the new name in a link or a rename, and for an open file the name that it was opened by.
	Path string
}

// A Hook is called before each Op of a process, on the goroutine that asked for it and with no mutex held.
// It may sleep, block, kill a process or cut the power. If it returns an error, the Op fails with that and
// changes nothing, except that a sync drops what it was to store.
type Hook func(Op) error

// Start returns the disk as a new process sees it. The hook may be nil.
func (d *Disk) Start(hook Hook) *Process {
	d.mu.Lock()
	defer d.mu.Unlock()
	p := &Process{hook: hook, cutsAtStart: d.cuts}
	p.tree = tree{disk: d, process: p, folder: d.top, path: "/"}
	return p
}

// PowerCut kills every process. It keeps what was synced, and a part of the rest that it draws
// from random. With a nil random it keeps none of the rest. Processes can be started again at once.
func (d *Disk) PowerCut(random *rand.Rand) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cuts++
	survives := func() bool { return false }
	if random != nil {
		// A write of many sectors would hardly ever be lost whole, or all but whole, at even odds.
		shares := []float64{0, 0.5, 0.5, 0.95, 1}
		share := shares[random.IntN(len(shares))]
		survives = func() bool { return random.Float64() < share }
	}
	d.top.cutPower(survives)
}
