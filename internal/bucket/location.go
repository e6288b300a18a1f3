package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// A Driver is a Bucket that its opener closes.
type Driver interface {
	Bucket
	io.Closer
	// Place tells a store from a copy of it.
	Place() (string, error)
}

// A Location says where a store is.
type Location struct {
	scheme string // "s3", "mem", or empty for a directory
	bucket string
	path   string
}

var (
	// A single letter before a colon is a Windows drive.
	schemePattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]+:/|(?i:s3|mem):|(?i:s3)//)`)
	bucketPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,253}[A-Za-z0-9]$`)
)

// Parse reads s3://bucket/prefix, mem://, or the path of a directory.
func Parse(url string) (Location, error) {
	switch rest, isS3 := strings.CutPrefix(url, "s3://"); {
	case url == "":
		return Location{}, errors.New("the store's URL is empty")
	case url == "mem://":
		return Location{scheme: "mem"}, nil
	case isS3:
		bucket, prefix, _ := strings.Cut(rest, "/")
		if !bucketPattern.MatchString(bucket) {
			return Location{}, fmt.Errorf("store %q: %q is not a bucket's name; an endpoint goes in AWS_ENDPOINT_URL", url, bucket)
		}
		prefix = strings.TrimSuffix(prefix, "/")
		if prefix != "" && (prefix == "." || !fs.ValidPath(prefix) || strings.ContainsAny(prefix, "?#")) {
			return Location{}, fmt.Errorf("store %q: the prefix must be a plain path, with no empty part, dots, ? or #", url)
		}
		return Location{scheme: "s3", bucket: bucket, path: prefix}, nil
	case strings.HasPrefix(url, "~/"):
		return Location{}, fmt.Errorf("store %q: only a shell expands ~, so give the whole path", url)
	case schemePattern.MatchString(url):
		return Location{}, fmt.Errorf("store %q: want s3://bucket/prefix, mem://, or the path of a directory", url)
	}
	return Location{path: url}, nil
}

// String returns a URL that Parse accepts.
func (l Location) String() string {
	if l.scheme == "" {
		return l.path
	}
	return l.scheme + "://" + path.Join(l.bucket, l.path)
}

// InMemory reports whether the store ends with its process.
func (l Location) InMemory() bool { return l.scheme == "mem" }

// Join returns the location of a store inside this one.
func (l Location) Join(prefix string) Location {
	if l.scheme == "" {
		l.path = filepath.Join(l.path, prefix)
	} else {
		l.path = path.Join(l.path, prefix)
	}
	return l
}

// Absolute returns a location that means the same from any working directory, and goes through no symbolic link.
func (l Location) Absolute() (_ Location, err error) {
	if l.scheme != "" {
		return l, nil
	}
	if l.path, err = filepath.Abs(l.path); err == nil {
		l.path, err = resolve(l.path)
	}
	return l, err
}

// resolve follows the links in as much of a path as exists.
func resolve(name string) (string, error) {
	resolved, err := filepath.EvalSymlinks(name)
	if parent := filepath.Dir(name); errors.Is(err, fs.ErrNotExist) && parent != name {
		resolved, err = resolve(parent)
		resolved = filepath.Join(resolved, filepath.Base(name))
	}
	return resolved, err
}

// Holds reports whether another location is this one or lies inside it. Both are absolute.
func (l Location) Holds(other Location) bool {
	folder := func(l Location) string { return strings.TrimSuffix(filepath.ToSlash(l.String()), "/") + "/" }
	return strings.HasPrefix(folder(other), folder(l))
}

// Open starts the driver. With create set, it makes a directory that is missing, but never a bucket.
func (l Location) Open(ctx context.Context, create bool) (Driver, error) {
	switch l.scheme {
	case "mem":
		return new(Memory), nil
	case "s3":
		return OpenS3(ctx, l.bucket, l.path)
	}
	return OpenDirectory(l.path, create)
}

// Destroy deletes everything at the location.
func (l Location) Destroy(ctx context.Context) error {
	if l.scheme == "" {
		return os.RemoveAll(l.path)
	}
	driver, err := l.Open(ctx, false)
	if err != nil {
		return err
	}
	err = NewClient(driver).DeleteIf(ctx, "", func(Entry) bool { return true })
	return errors.Join(err, driver.Close())
}
