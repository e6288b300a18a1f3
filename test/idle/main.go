// Idle answers etcd's Put and Range, and does nothing. No server can be faster with the same client.
package main

import (
	"context"
	"log"
	"net"
	"os"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/grpc"
)

type idle struct{ pb.UnimplementedKVServer }

func (idle) Put(context.Context, *pb.PutRequest) (*pb.PutResponse, error) {
	return &pb.PutResponse{Header: new(pb.ResponseHeader)}, nil
}

var value = make([]byte, 256)

func (idle) Range(_ context.Context, r *pb.RangeRequest) (*pb.RangeResponse, error) {
	return &pb.RangeResponse{Header: new(pb.ResponseHeader), Kvs: []*mvccpb.KeyValue{{Key: r.GetKey(), Value: value}}, Count: 1}, nil
}

func main() {
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer()
	pb.RegisterKVServer(server, idle{})
	log.Fatal(server.Serve(listener))
}
