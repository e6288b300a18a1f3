package wire

import (
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/picketdb/picket/internal/kv"
)

const (
	// maxListed is as many reads, and as many writes, as a transaction can have.
	maxListed = 2 * kv.MaxTxEntries
	// maxDepth is well past the deepest request that is served.
	maxDepth = 100
)

// checkListed refuses a message that would swell: an empty entry of a list is two bytes, and a hundred once decoded.
func checkListed(body []byte, m proto.Message) error {
	if len(body) > 2*maxListed && countListed(body, m.ProtoReflect().Descriptor(), 0) > maxListed {
		return kv.CheckTxSize(kv.MaxTxSize + 1)
	}
	return nil
}

// countListed counts the entries of lists, up to the first field that is malformed.
func countListed(body []byte, message protoreflect.MessageDescriptor, depth int) (count int) {
	if depth > maxDepth {
		return maxListed + 1
	}
	for len(body) > 0 && count <= maxListed {
		number, kind, size := protowire.ConsumeField(body)
		if size < 0 {
			break
		}
		field := message.Fields().ByNumber(number)
		if field != nil && field.IsList() {
			count++
		}
		if field != nil && field.Message() != nil && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(body)
			inner, _ := protowire.ConsumeBytes(body[tag:])
			count += countListed(inner, field.Message(), depth+1)
		}
		body = body[size:]
	}
	return count
}

// GuardedCodec is gRPC's own, but refuses a message that would swell.
func GuardedCodec() encoding.CodecV2 { return guardedCodec{encoding.GetCodecV2(grpcproto.Name)} }

type guardedCodec struct{ encoding.CodecV2 }

func (c guardedCodec) Unmarshal(data mem.BufferSlice, v any) error {
	_, frame := v.(*wrapperspb.BytesValue)
	if m, ok := v.(proto.Message); ok && !frame && data.Len() > 2*maxListed {
		if err := checkListed(data.Materialize(), m); err != nil {
			return err
		}
	}
	return c.CodecV2.Unmarshal(data, v)
}
