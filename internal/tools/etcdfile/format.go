// Package etcdfile writes and reads etcd's snapshot file, in memory that does not grow with the keys.
//
// The file is a bbolt database, and then its SHA-256. A member's own file, member/snap/db, is the same without the hash.
package etcdfile

import (
	"encoding/binary"
	"os"

	"github.com/picketdb/picket/internal/base/keyspace"
)

// A Scratch makes a temporary file, which is gone once it is closed.
type Scratch func() (*os.File, error)

// The buckets of the database.
const (
	// keyBucket has every version of every key, as an mvccpb.KeyValue under its versionKey.
	keyBucket   = "key"
	metaBucket  = "meta"
	leaseBucket = "lease"
	authBucket  = "auth"
	userBucket  = "authUsers"
	roleBucket  = "authRoles"
	// spaceBucket is Picket's own, and etcd passes over it. It has the keys of named spaces, less spacePrefix.
	// A value is the key's deadline as a keyspace.Number, and then its value.
	spaceBucket = "picketSpaces"
)

var (
	// dataBuckets are in every file of etcd's.
	dataBuckets = []string{keyBucket, metaBucket, leaseBucket, authBucket, userBucket, roleBucket}
	// clusterBuckets describe the members. A restore fills them in.
	clusterBuckets = []string{"alarm", "cluster", "members", "members_removed"}
)

// The keys of metaBucket and authBucket.
const (
	compactionBegunKey = "scheduledCompactRev"
	compactionDoneKey  = "finishedCompactRev"
	storageVersionKey  = "storageVersion"
	authEnabledKey     = "authEnabled"
	authRevisionKey    = "authRevision"
)

// spacePrefix is what the stored keys of all named spaces start with. The length of the name follows, and then the name.
var spacePrefix = keyspace.Own('s')

const (
	versionKeySize = 17
	// deleteMark follows the versionKey of a delete.
	deleteMark = 't'
)

// versionKey places a change: by its revision, and then by a number that orders the changes of one revision.
func versionKey(revision, number int64) []byte {
	key := binary.BigEndian.AppendUint64(make([]byte, 0, versionKeySize+1), uint64(revision))
	return binary.BigEndian.AppendUint64(append(key, '_'), uint64(number))
}

func parseVersionKey(key []byte) (revision int64, isDelete bool, _ error) {
	isDelete = len(key) == versionKeySize+1 && key[versionKeySize] == deleteMark
	if len(key) != versionKeySize && !isDelete || key[8] != '_' {
		return 0, false, damaged("%.40q is not a revision", key)
	}
	return int64(binary.BigEndian.Uint64(key)), isDelete, nil
}
