package main

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	// imageUser is a number, since Kubernetes cannot tell from a name that it is not root. The chart has the same one.
	imageUser = 65532
	imageHome = "/var/lib/picket"
)

// roots are Mozilla's, less those that it trusts only in part, which a file in PEM cannot say.
func roots() (text []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}

func (b build) imageLayer() (v1.Layer, error) {
	license, err := b.read([]shipped{{"LICENSE", "LICENSE", 0o644}})
	if err != nil {
		return nil, err
	}
	var files []file
	for _, folder := range []string{"etc/", "etc/ssl/", "etc/ssl/certs/", "usr/", "usr/bin/", "var/", "var/lib/"} {
		files = append(files, file{path: folder, mode: 0o755})
	}
	files = append(files,
		file{path: "tmp/", mode: 0o1777},
		file{path: imageHome[1:] + "/", mode: 0o755, owner: imageUser},
		file{path: "etc/ssl/certs/ca-certificates.crt", mode: 0o644, content: roots()},
		file{path: "usr/bin/picket", mode: 0o755, content: b.program})
	var layer bytes.Buffer
	if err := writeTar(&layer, append(files, license...), b.time); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(layer.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
}

// writeImage writes what docker save would. The program is static, so there is no base image.
func (b build) writeImage(path string) error {
	layer, err := b.imageLayer()
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: b.os, Architecture: b.arch, Created: v1.Time{Time: b.time}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/usr/bin/picket"},
			Cmd:        []string{"serve"},
			User:       fmt.Sprintf("%d:%[1]d", imageUser),
			// The default store and cache directory follow from these. A PICKET_ variable would win over a settings file.
			WorkingDir:   imageHome,
			Env:          []string{"HOME=" + imageHome, "PATH=/usr/bin"},
			ExposedPorts: map[string]struct{}{"2379/tcp": {}},
			Labels:       map[string]string{"org.opencontainers.image.version": b.version},
		},
	})
	if err != nil {
		return err
	}
	image, err = mutate.AppendLayers(image, layer)
	if err != nil {
		return err
	}
	tag, err := name.NewTag("picket:" + b.version)
	if err != nil {
		return err
	}
	return create(path, func(w io.Writer) error { return tarball.Write(tag, image, w) })
}
