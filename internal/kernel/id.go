package kernel

import (
	"encoding/base32"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"strings"

	"github.com/picketdb/picket/internal/base/codec"
)

// An ID names one attempt at a transaction. A retry gets a new one.
type ID struct {
	// Domain tells decision logs apart. One that is asked about another's ID must not answer.
	Domain uint32
	// Coordinator and Epoch name who runs it. A coordinator takes a new epoch, durably, at each start.
	Coordinator string
	Epoch       uint32
	// Minted is when it began. It is unique within the epoch.
	Minted int64
	// Home says where in the decision log it is decided, for a log that has several parts.
	Home string
}

var idEncoding = base32.HexEncoding.WithPadding(base32.NoPadding)

// String returns a form that is safe in a shell or a URL. It has a checksum, so
// that a mistyped id is refused and not taken for a transaction that never ran.
func (id ID) String() string {
	var e codec.Encoder
	e.Int(id.Minted)
	e.Uint(uint64(id.Epoch))
	e.Text(id.Coordinator)
	e.Text(id.Home)
	e.Uint(uint64(id.Domain))
	return strings.ToLower(idEncoding.EncodeToString(binary.BigEndian.AppendUint32(e, crc32.ChecksumIEEE(e))))
}

// ParseID reads what String returns.
func ParseID(text string) (ID, error) {
	raw, err := idEncoding.DecodeString(strings.ToUpper(text))
	d := codec.NewDecoder(raw)
	id := ID{Minted: d.Int(), Epoch: uint32(d.Uint(math.MaxUint32)), Coordinator: d.Text(), Home: d.Text()}
	id.Domain = uint32(d.Uint(math.MaxUint32))
	if err != nil || id.String() != text {
		return ID{}, fmt.Errorf("%q is not a transaction id", text)
	}
	return id, nil
}
