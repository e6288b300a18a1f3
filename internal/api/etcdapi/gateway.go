package etcdapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	etcdgw "go.etcd.io/etcd/api/v3/etcdserverpb/gw"
	electiongw "go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb/gw"
	lockgw "go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb/gw"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// maxJSON has room for the largest value in base64.
const maxJSON = 16 << 20

// AddGateway serves the API as JSON, through a connection to the gRPC server that it is registered with.
func AddGateway(ctx context.Context, mux *http.ServeMux, conn *grpc.ClientConn) error {
	gateway := runtime.NewServeMux(runtime.WithMetadata(describeClient), runtime.WithMarshalerOption(runtime.MIMEWildcard, marshaler{&runtime.JSONPb{
		MarshalOptions:   protojson.MarshalOptions{UseProtoNames: true},
		UnmarshalOptions: protojson.UnmarshalOptions{DiscardUnknown: true},
	}}))
	var err error
	for _, register := range []func(context.Context, *runtime.ServeMux, *grpc.ClientConn) error{
		etcdgw.RegisterKVHandler, etcdgw.RegisterWatchHandler, etcdgw.RegisterLeaseHandler, etcdgw.RegisterClusterHandler,
		etcdgw.RegisterMaintenanceHandler, etcdgw.RegisterAuthHandler, lockgw.RegisterLockHandler, electiongw.RegisterElectionHandler,
	} {
		err = errors.Join(err, register(ctx, gateway, conn))
	}
	metered := meterBodies(gateway)
	plain := http.MaxBytesHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A stream answers while its requests are still coming. Where that cannot be, it reads them first.
		_ = http.NewResponseController(w).EnableFullDuplex()
		r.URL.Path = strings.Replace(r.URL.Path, "/v3beta/", "/v3/", 1)
		metered.ServeHTTP(w, r)
	}), maxJSON)
	handler := overWebSockets(plain)
	mux.Handle("/v3/", handler)
	mux.Handle("/v3beta/", handler)
	mux.HandleFunc("GET /version", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"etcdserver":%q,"etcdcluster":%[1]q,"storage":%[1]q}`, Version) // a failure is the client's to notice
	})
	return err
}

// marshaler gives an error the fields of every version of etcd's gateway, since clients look for one or another.
type marshaler struct{ *runtime.JSONPb }

type jsonError struct {
	Error    string `json:"error"`
	Message  string `json:"message"`
	Code     int32  `json:"code"`
	GRPCCode int32  `json:"grpc_code"`
	HTTPCode int    `json:"http_code"`
}

func toJSONError(s *spb.Status) jsonError {
	return jsonError{s.GetMessage(), s.GetMessage(), s.GetCode(), s.GetCode(), runtime.HTTPStatusFromCode(codes.Code(s.GetCode()))}
}

func (m marshaler) Marshal(v any) ([]byte, error) {
	switch v := v.(type) {
	case *spb.Status:
		return json.Marshal(toJSONError(v))
	case map[string]proto.Message:
		if s, ok := v["error"].(*spb.Status); ok {
			return json.Marshal(map[string]jsonError{"error": toJSONError(s)})
		}
	}
	return m.JSONPb.Marshal(v)
}
