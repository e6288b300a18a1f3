package test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/stream"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

const (
	floodClients = 512
	floodTime    = 12 * time.Second
	// floodPause is the longest that picket.Dial's clients back off.
	floodPause = 500 * time.Millisecond
	floodCells = "abcdefghijklmnop"
)

var errRefusedPut = errors.New("the put was refused")

// A flood is clients that all put the same value. They send the bytes that the real
// clients do, but share them: with a copy or three for each, they would need over 10 GB.
type flood struct {
	b       *testing.B
	address string
	value   []byte
}

// A putter makes one put, and returns errRefusedPut if the node has no room for it.
type putter func(ctx context.Context, key []byte) error

// BenchmarkLargePutsOnAStalledBucket reports a node's peak memory while 512 clients put the largest value, and its bucket does not answer.
func BenchmarkLargePutsOnAStalledBucket(b *testing.B) {
	for _, kind := range []struct {
		name string
		// prepare returns what makes each client.
		prepare func(flood) func() putter
	}{
		{"etcd-one-connection", func(f flood) func() putter { return sync.OnceValue(f.etcdClient) }},
		{"etcd", func(f flood) func() putter { return f.etcdClient }},
		{"gateway", flood.gatewayClients},
		{"dial", flood.dialledClients},
	} {
		for _, cells := range []int{1, len(floodCells)} {
			b.Run(fmt.Sprintf("%s/cells=%d", kind.name, cells), func(b *testing.B) {
				for range b.N {
					floodStalledNode(b, cells, kind.prepare)
				}
			})
		}
	}
}

func floodStalledNode(b *testing.B, cells int, prepare func(flood) func() putter) {
	bucket := startMinIO(b)
	// The lease and the heartbeat outlast the stall, so the node goes on taking requests.
	n := &node{cli: newCLI(b, "s3://"+bucketName+"/memory"), name: "n1", address: freeAddress(b), flags: []string{"--lease", "2m", "--heartbeat", "20s"}}
	if cells > 1 {
		n.flags = append(n.flags, "--split-at", strings.Join(strings.Split(floodCells[1:cells], ""), ","))
	}
	n.start()
	n.await("/health")
	db, reader := cluster{n}.dial(), etcdserverpb.NewKVClient(flood{b: b, address: n.address}.connect())
	require.NoError(b, rig.Put(b.Context(), db, rig.Data{"a": "small"}))
	newClient := prepare(flood{b, n.address, make([]byte, kv.MaxValueSize)})
	var clients []putter
	for range floodClients {
		clients = append(clients, newClient())
	}

	require.NoError(b, bucket.process.Process.Signal(syscall.SIGSTOP))
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	var (
		running         sync.WaitGroup
		refused, failed atomic.Int64
	)
	for i, put := range clients {
		running.Go(func() {
			for wait.Sleep(ctx, floodPause) == nil {
				err := put(ctx, fmt.Appendf(nil, "%c/%03d", floodCells[i%cells], i))
				if errors.Is(err, errRefusedPut) {
					refused.Add(1)
				} else if err != nil && ctx.Err() == nil && failed.Add(1) == 1 {
					b.Log("the first put that failed without a refusal:", err)
				}
			}
		})
	}
	time.Sleep(floodTime)
	began := time.Now()
	readErr := readSmall(ctx, db, reader)
	b.ReportMetric(float64(time.Since(began).Milliseconds()), "read-ms")
	b.ReportMetric(peakMB(b, n), "stalled-peak-MB")
	stop()
	running.Wait()
	require.NoError(b, bucket.process.Process.Signal(syscall.SIGCONT))

	await(b, func() error { return newClient()(b.Context(), []byte("a/end")) })
	b.ReportMetric(peakMB(b, n), "peak-MB")
	b.ReportMetric(float64(refused.Load()), "refused")
	b.ReportMetric(float64(failed.Load()), "failed")
	b.ReportMetric(0, "ns/op")
	require.NoError(b, readErr, "a small read, with a peak of %.0f MB", peakMB(b, n))
}

// readSmall reads a key in both protocols.
func readSmall(ctx context.Context, db *picket.DB, etcd etcdserverpb.KVClient) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, err := etcd.Range(ctx, &etcdserverpb.RangeRequest{Key: []byte("a")})
	return errors.Join(err, db.View(ctx, func(tx *picket.Tx) error {
		_, err := tx.Get([]byte("a"))
		return err
	}))
}

func peakMB(b *testing.B, n *node) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.process.Process.Pid))
	if errors.Is(err, os.ErrNotExist) {
		b.Skip("only Linux reports a process's peak memory")
	}
	require.NoError(b, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(line, &kib)
	require.NoError(b, err)
	return kib * 1024 / 1e6
}

// sharingCodec sends a mem.BufferSlice as it is.
type sharingCodec struct{ encoding.CodecV2 }

func (c sharingCodec) Marshal(v any) (mem.BufferSlice, error) {
	if parts, ok := v.(mem.BufferSlice); ok {
		return parts, nil
	}
	return c.CodecV2.Marshal(v)
}

func (f flood) connect() *grpc.ClientConn {
	conn, err := grpc.NewClient(f.address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(sharingCodec{encoding.GetCodecV2(grpcproto.Name)})))
	require.NoError(f.b, err)
	f.b.Cleanup(func() { require.NoError(f.b, conn.Close()) })
	// It connects now, while the node is idle.
	_, err = etcdserverpb.NewAuthClient(conn).AuthStatus(f.b.Context(), new(etcdserverpb.AuthStatusRequest))
	require.NoError(f.b, err)
	return conn
}

// withValue encodes a message that has a key as its first field and the value as its second, inside the fields given, from the inside out.
// It returns all but the value, which comes last.
func (f flood) withValue(key []byte, inside ...protowire.Number) []byte {
	head := protowire.AppendBytes(protowire.AppendTag(nil, 1, protowire.BytesType), key)
	head = append(head, fieldHeader(2, len(f.value))...)
	for _, field := range inside {
		head = append(fieldHeader(field, len(head)+len(f.value)), head...)
	}
	return head
}

func fieldHeader(field protowire.Number, size int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.BytesType), uint64(size))
}

func (f flood) etcdClient() putter {
	conn := f.connect()
	return func(ctx context.Context, key []byte) error {
		request := mem.BufferSlice{mem.SliceBuffer(f.withValue(key)), mem.SliceBuffer(f.value)}
		err := conn.Invoke(ctx, etcdserverpb.KV_Put_FullMethodName, request, new(etcdserverpb.PutResponse))
		if errors.Is(err, rpctypes.ErrGRPCRequestTooManyRequests) {
			return errRefusedPut
		}
		return err
	}
}

func (f flood) gatewayClients() func() putter {
	value, err := json.Marshal(f.value)
	require.NoError(f.b, err)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: floodClients}}
	f.b.Cleanup(client.CloseIdleConnections)
	put := func(ctx context.Context, key []byte) error {
		quoted, err := json.Marshal(key)
		if err != nil {
			return err
		}
		head := fmt.Sprintf(`{"key":%s,"value":`, quoted)
		body := io.MultiReader(strings.NewReader(head), bytes.NewReader(value), strings.NewReader("}"))
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+f.address+"/v3/kv/put", body)
		if err != nil {
			return err
		}
		request.ContentLength = int64(len(head) + len(value) + 1)
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		if response.StatusCode == http.StatusTooManyRequests {
			err = errRefusedPut
		} else if response.StatusCode != http.StatusOK {
			err = errors.New(response.Status)
		}
		return errors.Join(err, response.Body.Close())
	}
	return func() putter { return put }
}

func (f flood) dialledClients() func() putter {
	network := peer.NewClient(stream.Open, nil)
	routes, err := wire.Call(f.b.Context(), network, f.address, peer.Urgent, &pb.Request{Body: &pb.Request_Routes{Routes: new(pb.Empty)}})
	require.NoError(f.b, errors.Join(err, wire.Err(routes), network.Close()))
	commitField := new(pb.Request).ProtoReflect().Descriptor().Fields().ByName("commit").Number()
	writesField := new(pb.Work).ProtoReflect().Descriptor().Fields().ByName("writes").Number()
	var attempts atomic.Uint32

	return func() putter {
		conn := f.connect()
		return func(ctx context.Context, key []byte) error {
			key, now := keyspace.Stored(key), routes.GetClock()
			id := &pb.ID{Domain: routes.GetRoutes().GetDomain(), Coordinator: []byte(wire.ClientPrefix + "flood"), Epoch: attempts.Add(1), Minted: now, Home: key}
			head, err := proto.Marshal(&pb.Request{Body: &pb.Request_Commit{Commit: &pb.Work{Id: id, Age: now, Snapshot: now}}})
			if err != nil {
				return err
			}
			// A message that is given twice is merged.
			return f.exchange(ctx, conn, append(head, f.withValue(key, writesField, commitField)...))
		}
	}
}

// exchange makes one call of Picket's own protocol, whose request is head and then the value.
func (f flood) exchange(ctx context.Context, conn *grpc.ClientConn, head []byte) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/picket.v1.Picket/Exchange")
	if err != nil {
		return err
	}
	call := codec.Encoder{'C'}
	call.Uint(1)
	call.Byte(byte(peer.Work))
	call.Int(0)
	call.Uint(uint64(len(head) + len(f.value)))
	call = append(call, head...)
	err = stream.SendMsg(mem.BufferSlice{mem.SliceBuffer(fieldHeader(1, len(call)+len(f.value))), mem.SliceBuffer(call), mem.SliceBuffer(f.value)})
	for err == nil {
		var frame wrapperspb.BytesValue
		err = stream.RecvMsg(&frame)
		for d := codec.NewDecoder(frame.GetValue()); d.More(); {
			kind, _, _, _, body := d.Byte(), d.Uint(1), d.Byte(), d.Int(), d.Bytes()
			if kind == 'R' {
				reply := new(pb.Reply)
				return errors.Join(proto.Unmarshal(body, reply), wire.Err(reply))
			} else if kind != 'P' {
				return errRefusedPut
			}
		}
	}
	return err
}
