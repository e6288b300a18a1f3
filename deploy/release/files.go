package main

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A file is an entry of a package. A folder's path ends in a slash.
type file struct {
	path    string
	mode    fs.FileMode
	content []byte
	// owner is the number of both its user and its group.
	owner int
}

// A shipped file goes from the checkout into a package.
type shipped struct {
	from, to string
	mode     fs.FileMode
}

func (r release) read(list []shipped) (files []file, _ error) {
	for _, s := range list {
		content, err := os.ReadFile(filepath.Join(r.source, s.from))
		if err != nil {
			return nil, err
		}
		files = append(files, file{path: s.to, mode: s.mode, content: content})
	}
	return files, nil
}

func writeTar(w io.Writer, files []file, modified time.Time) error {
	archive := tar.NewWriter(w)
	for _, f := range files {
		header := &tar.Header{
			Typeflag: tar.TypeReg, Name: f.path, Mode: int64(f.mode), Size: int64(len(f.content)), Uid: f.owner, Gid: f.owner, ModTime: modified,
		}
		if strings.HasSuffix(f.path, "/") {
			header.Typeflag = tar.TypeDir
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(f.content); err != nil {
			return err
		}
	}
	return archive.Close()
}

func create(path string, write func(io.Writer) error) error {
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(out), out.Close())
}
