package keyspace

import "encoding/binary"

// Number returns n as Picket's own keys and their values hold it: in eight bytes, the highest first.
func Number(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

// LastNumber reads the Number that b ends with. It returns 0 if b is too short.
func LastNumber(b []byte) int64 {
	if len(b) < 8 {
		return 0
	}
	return int64(binary.BigEndian.Uint64(b[len(b)-8:]))
}
