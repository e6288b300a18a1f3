package server

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/picketdb/picket/internal/transport/peer"
)

func (s *Server) newWebServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, ReadHeaderTimeout: httpTimeout, IdleTimeout: time.Minute,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return peer.WithOrigin(ctx, conn.RemoteAddr())
		},
		ErrorLog: slog.NewLogLogger(s.Logger.Handler(), slog.LevelInfo),
	}
}

// addMonitoring adds the routes that need no login. A failure to write a response is the client's to notice.
func (s *Server) addMonitoring(mux *http.ServeMux) {
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{s.Metrics, s.monitor}, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := s.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /health", s.health)
}

// health answers in the form that etcd does. With serializable=true it is about this node alone, so that a probe does not
// restart a node for another's failure, or the bucket's. etcd's other parameter, exclude, names alarms, of which there are none.
func (s *Server) health(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), httpTimeout)
	defer cancel()
	answer := struct {
		Health string `json:"health"`
		Reason string `json:"reason"`
	}{Health: "true"}
	w.Header().Set("Content-Type", "application/json")
	err := s.Sound()
	if err == nil && r.URL.Query().Get("serializable") != "true" {
		err = s.Healthy(ctx)
	}
	if err != nil {
		answer.Health, answer.Reason = "false", err.Error()
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(answer)
}

// keepBrowsersOut stops a web page from using a visitor's access to a node. A node that trusts
// whoever is on its machine also refuses a name that someone else could point at loopback.
func keepBrowsersOut(next http.Handler, trustsLoopback bool) http.Handler {
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		if _, err := netip.ParseAddr(host); trustsLoopback && err != nil && host != "localhost" {
			http.Error(w, "Reach this node as localhost or by its IP address, or start it with TLS or --insecure.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}))
}
