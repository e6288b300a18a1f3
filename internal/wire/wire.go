// Package wire turns requests, replies and errors into messages and back, and refuses those that are malformed.
package wire

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/peer"
	"github.com/picketdb/picket/internal/wire/pb"
)

// Call sends a request. An error means that no reply came; a reply may hold an error of its own.
func Call(ctx context.Context, network peer.Network, address string, lane peer.Lane, request *pb.Request) (*pb.Reply, error) {
	body, err := proto.Marshal(request)
	if err == nil {
		body, err = network.Call(ctx, address, lane, body)
	}
	if err != nil {
		return nil, err
	}
	reply := new(pb.Reply)
	return reply, proto.Unmarshal(body, reply)
}

// Handler decodes requests for serve.
func Handler(serve func(context.Context, *pb.Request) *pb.Reply) peer.Handler {
	return func(ctx context.Context, body []byte) []byte {
		var reply *pb.Reply
		if request, err := decodeRequest(body); err != nil {
			reply = Failure(err)
		} else {
			reply = serve(ctx, request)
		}
		body, err := proto.Marshal(reply)
		if err != nil {
			body, _ = proto.Marshal(Failure(err)) // its one string is valid
		}
		return body
	}
}

// maxListed is as many reads, and as many writes, as a transaction can have.
const maxListed = 2 * node.MaxTxEntries

func decodeRequest(body []byte) (*pb.Request, error) {
	request := new(pb.Request)
	// An empty entry of a list is two bytes here, and a hundred once decoded.
	if len(body) > 2*maxListed && countListed(body, request.ProtoReflect().Descriptor()) > maxListed {
		return nil, node.CheckTxSize(node.MaxTxSize + 1)
	}
	if err := proto.Unmarshal(body, request); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return request, nil
}

// countListed counts the entries of lists, up to the first field that is malformed. No message holds its own type.
func countListed(body []byte, message protoreflect.MessageDescriptor) (count int) {
	for len(body) > 0 {
		number, kind, size := protowire.ConsumeField(body)
		if size < 0 {
			break
		}
		switch field := message.Fields().ByNumber(number); {
		case field == nil:
		case field.IsList():
			count++
		case field.Message() != nil && kind == protowire.BytesType:
			_, _, tag := protowire.ConsumeTag(body)
			inner, _ := protowire.ConsumeBytes(body[tag:])
			count += countListed(inner, field.Message())
		}
		body = body[size:]
	}
	return count
}
