//go:build !unix

package dir

// Place implements bucket.Driver.
func (d *Driver) Place() (string, error) { return d.path, nil }
