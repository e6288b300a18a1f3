package server

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/netutil"

	"github.com/picketdb/picket/internal/kv"
)

// A monitoringPort serves health and metrics alone, to probes and scrapers that have no client certificate.
type monitoringPort struct {
	address string
	// tls is nil for plain text.
	tls *tls.Config
}

func (c *Config) monitoringPorts() (ports []monitoringPort, _ error) {
	for _, text := range c.MetricsURLs {
		u, err := url.Parse(text)
		switch {
		case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Port() == "" || strings.Trim(u.Path, "/") != "":
			return nil, fmt.Errorf("%w: the URL for metrics, %q, must be http://HOST:PORT or https://HOST:PORT", kv.ErrConfig, text)
		case u.Scheme == "http":
			ports = append(ports, monitoringPort{address: u.Host})
		case c.TLS == nil:
			return nil, fmt.Errorf("%w: the URL for metrics, %q, needs --cert-file and --key-file", kv.ErrConfig, text)
		default:
			ports = append(ports, monitoringPort{u.Host, withoutClientCertificates(c.TLS)})
		}
	}
	return ports, nil
}

// withoutClientCertificates keeps the node's own certificate, which may be renewed.
func withoutClientCertificates(clients *tls.Config) *tls.Config {
	return &tls.Config{MinVersion: clients.MinVersion, Certificates: clients.Certificates, GetCertificate: clients.GetCertificate}
}

// serveMonitoring leaves the server fit to be closed, also if it fails.
func (s *Server) serveMonitoring(ports []monitoringPort) error {
	mux := http.NewServeMux()
	s.addMonitoring(mux)
	s.monitoring = s.newWebServer(mux)
	for _, port := range ports {
		listener, err := net.Listen("tcp", port.address)
		if err != nil {
			return fmt.Errorf("listen for metrics: %w", err)
		}
		listener = netutil.LimitListener(listener, maxMonitoringConnections)
		if port.tls != nil {
			listener = tls.NewListener(listener, port.tls)
		}
		s.accept(listener, s.monitoring.Serve)
	}
	return nil
}
