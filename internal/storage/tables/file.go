package tables

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/picketdb/picket/internal/storage/local"
)

// readAhead is how many chunks one request brings when a table is read in order.
const readAhead = 8

// tableWriter stages a table. It syncs nothing: the log can make the table again.
type tableWriter struct {
	vfs.File // the stand-in
	fs       *tableFS
	table    *table
	staged   vfs.File // nil if it could not be made
}

func (w *tableWriter) Write(p []byte) (int, error) {
	w.table.sum = crc32.Update(w.table.sum, castagnoli, p)
	w.table.size.Add(int64(len(p)))
	w.fs.env.disk.stage(int64(len(p)))
	if w.fs.ctx.Err() == nil {
		if _, err := w.staged.Write(p); err != nil {
			w.fs.failStaging(err)
		}
	}
	return len(p), nil
}

func (w *tableWriter) Close() error {
	if w.staged != nil {
		if err := w.staged.Close(); err != nil {
			w.fs.failStaging(err)
		}
	}
	if w.fs.ctx.Err() == nil && w.fs.epoch > 0 && w.fs.env.disk.crowded() {
		if err := w.fs.upload(w.fs.ctx, w.table); err != nil {
			w.fs.fail(err)
		}
	}
	return w.File.Close()
}

// readStaged keeps a fault of the local disk from becoming the only copy.
func (t *table) readStaged(d *disk) ([]byte, error) {
	body := make([]byte, t.size.Load())
	if err := d.readFile(t.path, body, 0); err != nil {
		return nil, fmt.Errorf("read a table that is staged in the %w: %w", local.ErrDisk, err)
	}
	if crc32.Checksum(body, castagnoli) != t.sum {
		return nil, fmt.Errorf("the staged table %s has changed in the %w", t.path, local.ErrDisk)
	}
	return body, nil
}

// tableReader reads from the staged file, the cache or the bucket.
type tableReader struct {
	vfs.File // the stand-in
	fs       *tableFS
	table    *table

	// A compaction reads a table once, in order, from one goroutine. It keeps what
	// it fetches to itself, so as not to push everything else out of the cache.
	sequential bool
	held       []byte
	heldFrom   int64
}

func (r *tableReader) Stat() (vfs.FileInfo, error) {
	info, err := r.File.Stat()
	return sizedInfo{info, r.table.size.Load()}, err
}

func (r *tableReader) ReadAt(p []byte, offset int64) (int, error) {
	if r.fs.ctx.Err() == nil {
		if err := r.read(p, offset); err != nil {
			r.fs.fail(err)
		}
	}
	if r.fs.ctx.Err() != nil {
		return 0, context.Cause(r.fs.ctx)
	}
	return len(p), nil
}

func (r *tableReader) read(p []byte, offset int64) error {
	t, disk := r.table, r.fs.env.disk
	if offset < 0 || offset+int64(len(p)) > t.size.Load() {
		return io.ErrUnexpectedEOF
	}
	if t.object.Load() == nil {
		// The table may be uploaded, and its file evicted, at any moment.
		if err := disk.readFile(t.path, p, offset); err == nil {
			return nil
		} else if t.object.Load() == nil {
			return fmt.Errorf("read a table that is staged in the %w: %w", local.ErrDisk, err)
		}
	}
	o := t.object.Load()
	if disk.read(piece{o.key, wholeTable}, p, offset) {
		return nil
	}
	for len(p) > 0 {
		n, err := r.readSome(o, p, offset)
		if err != nil {
			return err
		}
		p, offset = p[n:], offset+int64(n)
	}
	return nil
}

// readSome fills the start of p, with at most one request.
func (r *tableReader) readSome(o *object, p []byte, offset int64) (int, error) {
	if at := offset - r.heldFrom; at >= 0 && at < int64(len(r.held)) {
		return copy(p, r.held[at:]), nil
	}
	disk, first := r.fs.env.disk, o.chunkAt(offset)
	n := min(int64(len(p)), o.start(first+1)-offset)
	if disk.read(piece{o.key, first}, p[:n], offset-o.start(first)) {
		return int(n), nil
	}
	end := o.chunkAt(offset+int64(len(p))-1) + 1
	// Two cached chunks in a row, just before this one, look like a scan.
	if r.sequential || first >= 2 && disk.has(piece{o.key, first - 1}) && disk.has(piece{o.key, first - 2}) {
		end = max(end, min(first+readAhead, len(o.sums)))
	}
	data, err := o.fetch(r.fs.ctx, r.fs.env, first, end)
	if err != nil {
		return 0, err
	}
	copied := copy(p, data[offset-o.start(first):])
	if r.sequential {
		r.held, r.heldFrom = data, o.start(first)
		return copied, nil
	}
	for i := first; i < end; i++ {
		disk.put(piece{o.key, i}, o.chunk(data, first, i))
	}
	return copied, nil
}
