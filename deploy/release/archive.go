package main

import (
	"archive/zip"
	"compress/gzip"
	"errors"
	"io"
	"path"
)

var inArchives = []shipped{
	{"LICENSE", "LICENSE", 0o644},
	{"README.md", "README.md", 0o644},
	{"deploy/prometheus/alerts.yml", "deploy/prometheus/alerts.yml", 0o644},
	{"deploy/grafana/dashboard.json", "deploy/grafana/dashboard.json", 0o644},
}

// archiveFiles are in one folder, which has the archive's name.
func (b build) archiveFiles(program string) ([]file, error) {
	files, err := b.read(inArchives)
	if err != nil {
		return nil, err
	}
	files = append(files, file{path: program, mode: 0o755, content: b.program})
	for i := range files {
		files[i].path = path.Join(b.name(), files[i].path)
	}
	return files, nil
}

func (b build) writeTarball(path string) error {
	files, err := b.archiveFiles("picket")
	if err != nil {
		return err
	}
	return create(path, func(w io.Writer) error {
		compressed := gzip.NewWriter(w)
		return errors.Join(writeTar(compressed, files, b.time), compressed.Close())
	})
}

func (b build) writeZip(path string) error {
	files, err := b.archiveFiles("picket.exe")
	if err != nil {
		return err
	}
	return create(path, func(w io.Writer) error {
		archive := zip.NewWriter(w)
		for _, f := range files {
			header := &zip.FileHeader{Name: f.path, Method: zip.Deflate, Modified: b.time}
			header.SetMode(f.mode)
			entry, err := archive.CreateHeader(header)
			if err != nil {
				return err
			}
			if _, err := entry.Write(f.content); err != nil {
				return err
			}
		}
		return archive.Close()
	})
}
