// Package replay makes a test binary in which a synctest bubble runs the same way for the same seed.
//
// Go's runtime draws on real time and on entropy in a few places. The binary is built with an overlay: copies of those
// files of the installed toolchain, each with a small edit, and one new file, _runtime/replay.go. The product is never built so.
package replay

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// An Overlay is what go build is to read in place of some files, by their absolute paths.
type Overlay map[string]string

// An Edit replaces text that stands exactly once in a file.
type Edit struct{ File, Old, New string }

// Apply makes an edit to a file under root. It fails if the edit no longer fits.
func (o Overlay) Apply(root string, edit Edit) error {
	path := filepath.Join(root, filepath.FromSlash(edit.File))
	text, edited := o[path]
	if !edited {
		source, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		text = string(source)
	}
	if count := strings.Count(text, edit.Old); count != 1 {
		return fmt.Errorf("an edit no longer fits: %s has %q %d times, and not once", path, edit.Old, count)
	}
	o[path] = strings.Replace(text, edit.Old, edit.New, 1)
	return nil
}

// Save writes the files to a directory, and returns the value for go's -overlay flag.
func (o Overlay) Save(dir string) (string, error) {
	replace := map[string]string{}
	for path, text := range o {
		replace[path] = filepath.Join(dir, fmt.Sprintf("%d-%s", len(replace), filepath.Base(path)))
		if err := os.WriteFile(replace[path], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	index, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return "", err
	}
	name := filepath.Join(dir, "overlay.json")
	return name, os.WriteFile(name, index, 0o600)
}

//go:embed _runtime/replay.go
var scheduler string

// Tag is the build tag that goes with the overlay.
const Tag = "replay"

// Environment is what the binary must be run with. Without the processor's AES, maps hash alike on every machine.
var Environment = []string{"GOMAXPROCS=1", "GODEBUG=cpu.aes=off,adaptivestackstart=0"}

// Toolchain returns the overlay for the toolchain in goroot.
func Toolchain(goroot string) (Overlay, error) {
	root := filepath.Join(goroot, "src")
	overlay := Overlay{filepath.Join(root, "runtime", "replay.go"): scheduler}
	for _, edit := range edits {
		if err := overlay.Apply(root, edit); err != nil {
			return nil, fmt.Errorf("the simulation is made for Go 1.26, and internal/testing/replay/edits.go must be adapted to this toolchain: %w", err)
		}
	}
	return overlay, nil
}
