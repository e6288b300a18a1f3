package monitor

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// callMetrics have the names and labels of go-grpc-middleware's. That also counts a stream's messages as they
// pass through RecvMsg, where here they are read from beneath it so that their size can be refused.
type callMetrics struct {
	started, handled *prometheus.CounterVec
	latency          *prometheus.HistogramVec
}

func newCallMetrics(with promauto.Factory) callMetrics {
	labels := []string{"grpc_type", "grpc_service", "grpc_method"}
	return callMetrics{
		started: with.NewCounterVec(prometheus.CounterOpts{Name: "grpc_server_started_total", Help: "Clients' RPCs that have begun."}, labels),
		handled: with.NewCounterVec(prometheus.CounterOpts{Name: "grpc_server_handled_total", Help: "Clients' RPCs that have ended, by their code."},
			slices.Concat(labels, []string{"grpc_code"})),
		latency: with.NewHistogramVec(prometheus.HistogramOpts{Name: "grpc_server_handling_seconds", Help: "How long unary RPCs took.", Buckets: seconds()}, labels),
	}
}

const unary = "unary"

func typeOf(clientStreams, serverStreams bool) string {
	switch {
	case clientStreams && serverStreams:
		return "bidi_stream"
	case clientStreams:
		return "client_stream"
	case serverStreams:
		return "server_stream"
	}
	return unary
}

// ServerOptions come before any others that have interceptors, so that what those refuse is counted too.
func (m *Monitor) ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (reply any, err error) {
			err = m.calls.observe(unary, info.FullMethod, func() (err error) {
				reply, err = handle(ctx, request)
				return err
			})
			return reply, err
		}),
		grpc.ChainStreamInterceptor(func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			return m.calls.observe(typeOf(info.IsClientStream, info.IsServerStream), info.FullMethod, func() error { return handle(server, stream) })
		}),
	}
}

func (c callMetrics) observe(kind, fullMethod string, handle func() error) error {
	service, method, _ := strings.Cut(strings.TrimPrefix(fullMethod, "/"), "/")
	c.started.WithLabelValues(kind, service, method).Inc()
	began := time.Now()
	err := handle()
	code := status.Code(err)
	if code == codes.Unknown {
		code = status.FromContextError(err).Code()
	}
	c.handled.WithLabelValues(kind, service, method, code.String()).Inc()
	if kind == unary {
		c.latency.WithLabelValues(kind, service, method).Observe(time.Since(began).Seconds())
	}
	return err
}

// ListMethods starts each method's series at zero. A dashboard takes the open streams for the difference of two, and would be blank without one.
func (m *Monitor) ListMethods(server *grpc.Server) {
	for service, info := range server.GetServiceInfo() {
		for _, method := range info.Methods {
			kind := typeOf(method.IsClientStream, method.IsServerStream)
			m.calls.started.WithLabelValues(kind, service, method.Name)
			for _, code := range []codes.Code{codes.OK, codes.Unavailable} {
				m.calls.handled.WithLabelValues(kind, service, method.Name, code.String())
			}
		}
	}
}
