package sim

import (
	"errors"
	"path"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const replicaDir = "/replica"

// A disk holds a replica file for one process. Syncs take time, so that a crash can come before one.
type disk struct {
	*vfs.MemFS
	dice    *dice
	stall   atomic.Int64 // of each sync
	failing atomic.Bool
}

func (c *Cluster) newDisk() *disk { return &disk{MemFS: vfs.NewCrashableMem(), dice: c.dice} }

// restart returns the disk as the next process finds it, with that percentage of what was not synced.
func (d *disk) restart(percent int) *disk {
	return &disk{MemFS: d.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: d.dice.source()}), dice: d.dice}
}

func (d *disk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := d.MemFS.Create(name, category)
	return slowFile{f, d}, err
}

type slowFile struct {
	vfs.File
	disk *disk
}

// WriteAt is in two parts, so that a crash can tear even a small one.
func (f slowFile) WriteAt(p []byte, offset int64) (int, error) {
	part := f.disk.dice.below(min(len(p), 256) + 1)
	if _, err := f.File.WriteAt(p[:part], offset); err != nil {
		return 0, err
	}
	time.Sleep(f.disk.dice.between(0, time.Millisecond))
	n, err := f.File.WriteAt(p[part:], offset+int64(part))
	return part + n, err
}

func (f slowFile) SyncData() error {
	time.Sleep(f.disk.dice.between(0, 3*time.Millisecond) + time.Duration(f.disk.stall.Load()))
	if f.disk.failing.Load() {
		return errors.New("input/output error")
	}
	return f.File.SyncData()
}

// TroubleDisk has the running process's syncs stall, and perhaps fail, until mend is called.
func (m *Machine) TroubleDisk(stall time.Duration, fail bool) (mend func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	d := m.disk
	d.stall.Store(int64(stall))
	d.failing.Store(fail)
	return func() { d.stall.Store(0); d.failing.Store(false) }
}

// DamageReplica flips a bit in the first frame of the replica file, if there is one, of a machine that has crashed.
func (m *Machine) DamageReplica() {
	m.mu.Lock()
	defer m.mu.Unlock()
	f, err := m.disk.OpenReadWrite(path.Join(replicaDir, "tail"), vfs.WriteCategoryUnspecified)
	if err != nil {
		return
	}
	b, at := []byte{0}, int64(m.disk.dice.below(64))
	_, _ = f.ReadAt(b, at) // a file in memory fails only past its end, which is a flip too
	_, _ = f.WriteAt([]byte{b[0] ^ 1}, at)
	_, _ = f.Sync(), f.Close()
}

// A CacheDisk takes no new file while it is full.
type CacheDisk struct {
	vfs.FS
	Full *atomic.Bool
}

// Create implements vfs.FS.
func (d CacheDisk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if d.Full.Load() {
		return nil, syscall.ENOSPC
	}
	return d.FS.Create(name, category)
}
