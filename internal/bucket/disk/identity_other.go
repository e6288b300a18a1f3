//go:build !unix

package disk

// Identity is the folder's path, for want of an inode.
func (r osRoot) Identity() (string, error) { return r.Name(), nil }
