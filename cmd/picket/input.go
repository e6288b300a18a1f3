package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine has room for the largest value with every byte escaped.
const maxLine = 64 << 20

// A line is one that is not blank. Its text lasts until the next.
type line struct {
	number int
	text   []byte
}

func (l line) blame(err error) error { return fmt.Errorf("line %d: %w", l.number, err) }

// withoutMark drops a byte order mark, and makes UTF-8 of what that shows to be UTF-16.
func withoutMark(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// decoded returns a file's text, until ctx ends.
func decoded(ctx context.Context, r io.Reader) (text io.Reader, stop func()) {
	return interruptible(ctx, withoutMark(r))
}

// interruptible returns a reader that ends with ctx. A read of a terminal or a pipe cannot be interrupted, so it runs apart.
func interruptible(ctx context.Context, r io.Reader) (reader io.Reader, stop func()) {
	pr, pw := io.Pipe()
	go func() {
		_, err := io.Copy(pw, r)
		pw.CloseWithError(err)
	}()
	unhook := context.AfterFunc(ctx, func() { pw.CloseWithError(context.Cause(ctx)) })
	return pr, func() {
		unhook()
		pr.CloseWithError(nil)
	}
}

// lines reads text as people save it.
func lines(ctx context.Context, r io.Reader) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		text, stop := decoded(ctx, r)
		defer stop()
		splitLines(text)(yield)
	}
}

// splitLines is lines for text that has been decoded.
func splitLines(text io.Reader) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		scanner, l := bufio.NewScanner(text), line{number: 1}
		scanner.Buffer(make([]byte, 64<<10), maxLine)
		// After a failed read, the scanner's last line may be only part of one.
		for ; scanner.Scan() && scanner.Err() == nil; l.number++ {
			l.text = scanner.Bytes()
			text := bytes.TrimSpace(l.text)
			if bytes.ContainsRune(text, '\r') {
				yield(l, l.blame(errors.New("it holds a lone carriage return: end lines with LF or CRLF")))
				return
			}
			if len(text) > 0 && !yield(l, nil) {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(l, l.blame(fmt.Errorf("it is longer than the limit of %d MiB", maxLine>>20)))
		} else if err != nil {
			yield(l, l.blame(err))
		}
	}
}
