package wire

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

var (
	// ErrMalformed refuses a request that no correct sender makes.
	ErrMalformed = errors.New("malformed request")
	// ErrUnready reports that a node serves no client at present, and another may.
	ErrUnready = errors.New("the node is not ready")
)

// MayHaveArrived reports whether a call that failed may yet take effect. Only the network's own refusals say that it cannot.
func MayHaveArrived(err error) bool {
	return !errors.Is(err, peer.ErrNotSent) && !errors.Is(err, peer.ErrTooLarge) && !errors.Is(err, peer.ErrRefused)
}

// kinds are the errors that keep their identity on the way. Their names are part of the protocol.
//
// kv.ErrNotLogged is not one: it says nothing of a copy that the network has repeated.
// Nor is kernel.ErrUnknown: every commit that is not rolled back is, and its sender knows the id.
var kinds = map[string]error{
	"rolled_back": kernel.ErrRolledBack, "conflict": kv.ErrConflict, "busy": kv.ErrBusy, "aborted": kv.ErrAborted,
	"guarded": kv.ErrGuarded, "too_old": kv.ErrTooOld, "future": kv.ErrFuture, "stopped": kv.ErrStopped,
	"too_large": kv.ErrTooLarge, "empty_key": kv.ErrEmptyKey, "other_database": kv.ErrOtherDatabase,
	"not_writer": kv.ErrNotCellWriter, "fenced": kv.ErrFenced, "damaged": codec.ErrDamaged,
	"newer_format": codec.ErrNewerFormat, "malformed": ErrMalformed, "unready": ErrUnready, "deadline": context.DeadlineExceeded,
	"rerouted": kv.ErrRerouted, "gap": kv.ErrGap, "postponed": kernel.ErrPostponed,
	"not_number": kv.ErrNotNumber, "overflow": kv.ErrOverflow, "reserved": kv.ErrReserved, "old_format": kv.ErrOldFormat,
	"denied": kv.ErrDenied, "bad_token": kv.ErrBadToken,
}

// Failure returns the reply that carries err.
func Failure(err error) *pb.Reply {
	e := &pb.Error{Message: strings.ToValidUTF8(err.Error(), "?")}
	for name, kind := range kinds {
		if errors.Is(err, kind) {
			e.Kinds = append(e.Kinds, name)
		}
	}
	return &pb.Reply{Error: e}
}

// Err returns the error that a reply carries, or nil.
func Err(reply *pb.Reply) error {
	if reply.GetError() == nil {
		return nil
	}
	return &remoteError{reply.GetError()}
}

type remoteError struct{ wire *pb.Error }

func (e *remoteError) Error() string { return e.wire.GetMessage() }

func (e *remoteError) Is(target error) bool {
	return slices.ContainsFunc(e.wire.GetKinds(), func(name string) bool { return kinds[name] == target })
}
