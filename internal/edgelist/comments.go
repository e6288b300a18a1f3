package edgelist

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
)

// maxRow is the longest that a row may be.
const maxRow = 1 << 20

var errLongRow = fmt.Errorf("a row is longer than the limit of %d MiB: is a quote left open?", maxRow>>20)

// uncommented is text with its comments blanked, so that lines keep their numbers.
type uncommented struct {
	lines *bufio.Scanner
	mark  byte
	// trailing is set if a comment may follow a row's last column.
	trailing bool
	comments int // lines that were nothing else

	pending []byte
	quoted  bool
	row     int // its bytes so far
}

func uncomment(text io.Reader, mark byte, trailing bool) *uncommented {
	u := &uncommented{lines: bufio.NewScanner(text), mark: mark, trailing: trailing}
	u.lines.Buffer(nil, maxRow)
	return u
}

func (u *uncommented) Read(p []byte) (int, error) {
	if len(u.pending) == 0 {
		// After a failed read, the scanner's last line may be only part of one.
		more, err := u.lines.Scan(), u.lines.Err()
		if !u.quoted {
			u.row = 0
		}
		if u.row += len(u.lines.Bytes()) + 1; errors.Is(err, bufio.ErrTooLong) || u.row > maxRow {
			return 0, errLongRow
		} else if !more || err != nil {
			return 0, cmp.Or(err, io.EOF)
		}
		u.pending = append(bytes.Clone(u.strip(u.lines.Bytes())), '\n')
	}
	n := copy(p, u.pending)
	u.pending = u.pending[n:]
	return n, nil
}

func (u *uncommented) strip(line []byte) []byte {
	if text := bytes.TrimLeft(line, " "); !u.quoted && len(text) > 0 && text[0] == u.mark {
		u.comments++
		return nil
	}
	for i, c := range line {
		if u.quoted = u.quoted != (c == '"'); u.trailing && !u.quoted && bytes.HasPrefix(line[i:], []byte{' ', u.mark, ' '}) {
			return line[:i]
		}
	}
	return line
}
