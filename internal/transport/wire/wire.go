// Package wire turns requests, replies and errors into messages and back, and refuses those that are malformed.
package wire

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// Call sends a request. An error means that no reply came; a reply may hold an error of its own.
func Call(ctx context.Context, network peer.Network, address string, class peer.Class, request *pb.Request) (*pb.Reply, error) {
	body, err := proto.Marshal(request)
	if err == nil {
		body, err = network.Call(ctx, address, class, body)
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

func decodeRequest(body []byte) (*pb.Request, error) {
	request := new(pb.Request)
	if err := checkListed(body, request); err != nil {
		return nil, err
	}
	if err := proto.Unmarshal(body, request); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return request, nil
}
