//go:build !unix

package bucket

// Place implements Driver.
func (d *Directory) Place() (string, error) { return d.path, nil }
