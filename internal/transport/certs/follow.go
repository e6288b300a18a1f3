package certs

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
)

// A source is files that make one value between them.
type source[T any] struct {
	name  string
	paths []string
	parse func(contents [][]byte) (T, error)
}

// A reading is what a source's files held at one time, or why they could not be read.
type reading struct {
	contents [][]byte
	err      error
}

func (r reading) equal(other reading) bool {
	return slices.EqualFunc(r.contents, other.contents, bytes.Equal)
}

func (s source[T]) read() (r reading) {
	for _, path := range s.paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return reading{err: err}
		}
		r.contents = append(r.contents, content)
	}
	return r
}

func (s source[T]) decode(r reading) (value T, err error) {
	err = r.err
	if err == nil {
		value, err = s.parse(r.contents)
	}
	if err != nil {
		return value, fmt.Errorf("%s: %w", s.name, err)
	}
	return value, nil
}

func (s source[T]) load() (T, error) { return s.decode(s.read()) }

// A follower has the last good value of a source.
type follower[T any] struct {
	source source[T]
	logger *slog.Logger

	mu   sync.Mutex
	last reading // good or not, so that each state of the files is parsed and logged once
	good T
}

func follow[T any](s source[T], logger *slog.Logger) (*follower[T], error) {
	first := s.read()
	value, err := s.decode(first)
	if err != nil {
		return nil, err
	}
	return &follower[T]{source: s, logger: logger, last: first, good: value}, nil
}

// current reads the files at every call. That costs little beside a handshake, and unlike a
// watch or a time of modification, it misses no way to replace a file, such as a swap of links.
func (f *follower[T]) current() T {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := f.source.read()
	if now.equal(f.last) {
		return f.good
	}
	f.last = now
	value, err := f.source.decode(now)
	if err != nil {
		f.logger.Warn("the files for TLS have changed and cannot be used, so the last good ones stay in use", "error", err)
		return f.good
	}
	f.good = value
	f.logger.Info("renewed files for TLS are in use", "files", f.source.paths)
	return value
}
