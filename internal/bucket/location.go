package bucket

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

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
	rest, isS3 := strings.CutPrefix(url, "s3://")
	switch {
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
	if l.IsDirectory() {
		return l.path
	}
	return l.scheme + "://" + path.Join(l.bucket, l.path)
}

// InMemory reports whether the store ends with its process.
func (l Location) InMemory() bool { return l.scheme == "mem" }

// IsDirectory reports whether the store is on a local file system.
func (l Location) IsDirectory() bool { return l.scheme == "" }

// Bucket returns the name of the S3 bucket, if the store is in one.
func (l Location) Bucket() string { return l.bucket }

// Path returns the directory's path, or the prefix in the bucket.
func (l Location) Path() string { return l.path }

// Join returns the location of a store inside this one.
func (l Location) Join(prefix string) Location {
	if l.IsDirectory() {
		l.path = filepath.Join(l.path, prefix)
	} else {
		l.path = path.Join(l.path, prefix)
	}
	return l
}

// Absolute returns a location that means the same from any working directory, and goes through no symbolic link.
func (l Location) Absolute() (Location, error) {
	if !l.IsDirectory() {
		return l, nil
	}
	absolute, err := filepath.Abs(l.path)
	if err != nil {
		return Location{}, err
	}
	l.path, err = resolve(absolute)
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
